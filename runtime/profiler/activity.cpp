#include "runtime/profiler/activity.hpp"

#include <algorithm>
#include <boost/core/demangle.hpp>

#include "runtime/profiler/summary.hpp"

namespace cgc::profiler {
namespace {

std::optional<uint32_t> find_node(const Record& record, const std::vector<ProfiledNode>& nodes, const NodeIds& ids) {
    for (uint64_t id = record.cuda_node;; id = ids.originals.at(id)) {
        if (const auto found = ids.indices.find(id); found != ids.indices.end()) return found->second;
        if (!ids.originals.contains(id)) break;
    }
    std::optional<uint32_t> only;
    for (const auto& [index, name] : ids.kernel_names) {
        const std::array<int64_t, 3>& grid = nodes[index].info.grid;
        if (name != record.run.name || !std::equal(grid.begin(), grid.end(), record.run.grid.begin())) continue;
        if (only) return {};
        only = index;
    }
    return only;
}

}  // namespace

std::vector<NodeRun> attribute(std::vector<Record> records, const std::vector<ProfiledNode>& nodes,
                               const NodeIds& ids) {
    std::sort(records.begin(), records.end(),
              [](const Record& a, const Record& b) { return a.run.start_ns < b.run.start_ns; });
    std::vector<NodeRun> runs;
    runs.reserve(records.size());
    for (const Record& record : records) {
        NodeRun& run = runs.emplace_back(record.run);
        run.start_ns -= records[0].run.start_ns;
        run.node = find_node(record, nodes, ids);
        const NodeInfo* node = run.node ? &nodes[*run.node].info : nullptr;
        if (node && node->kind != NodeInfo::Kind::extern_graph) {
            run.name = node->name;
            // The driver carries out some copies and fills with kernels of its own.
            if (node->kind <= NodeInfo::Kind::memset) run.kind = node->kind;
            continue;
        }
        const std::string signature = run.name.starts_with("_Z") ? boost::core::demangle(run.name.c_str()) : run.name;
        std::string own = signature.substr(0, signature.find_first_of("<(", 1));
        if (own.starts_with("void ")) own.erase(0, own.find(' ') + 1);
        run.name = (node ? node->name + ": " : "") + (own.empty() ? kind_name(run.kind) : own);
    }
    return runs;
}

}  // namespace cgc::profiler
