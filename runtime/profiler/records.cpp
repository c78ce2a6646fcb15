// The formats for programs to read: JSON, CSV and the trace.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "runtime/profiler/summary.hpp"

namespace cgc {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

std::string dump(const Json& json, int indent) {
    return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json run_json(const Profile& profile, const NodeRun& run) {
    const ProfiledNode* node = profiler::node_of(profile, run);
    const profiler::Throughput rate = profiler::throughput(profile, run);
    const auto of_kernel = [&](const Json& value) { return run.kind == NodeInfo::Kind::kernel ? value : Json(); };
    return {{"id", or_null(run.node)},
            {"name", run.name},
            {"kind", profiler::kind_name(run.kind)},
            {"launch", run.launch},
            {"device", run.device},
            {"stream", run.stream},
            {"start_ns", run.start_ns},
            {"duration_ns", run.duration_ns},
            {"threads", of_kernel(run.threads())},
            {"grid", of_kernel(run.grid)},
            {"block", of_kernel(run.block)},
            {"static_shared_bytes", of_kernel(run.static_shared_bytes)},
            {"dynamic_shared_bytes", of_kernel(run.dynamic_shared_bytes)},
            {"registers", of_kernel(run.registers)},
            {"local_bytes", of_kernel(run.local_bytes)},
            {"occupancy_percent", node ? or_null(node->occupancy) : Json()},
            {"gb_per_s", or_null(rate.gigabytes_per_second)},
            {"gb_per_s_is_estimate", rate.is_estimate},
            {"compute_percent", node ? or_null(node->compute_percent) : Json()},
            {"alone_ns", node ? or_null(node->alone_ns) : Json()},
            {"cuda_node", run.cuda_node},
            {"wait_ns", run.wait_ns},
            {"work_ns", run.work_ns()}};
}

std::string csv_field(const Json& value) {
    if (value.is_null()) return "";
    if (value.is_array()) return fmt::to_string(fmt::join(value.get<std::vector<uint32_t>>(), "x"));
    if (!value.is_string()) return value.dump();
    std::string quoted = "\"";
    for (const char c : value.get_ref<const std::string&>()) quoted.append(c == '"' ? 2 : 1, c);
    return quoted + '"';
}

}  // namespace

std::string Profile::json() const {
    const profiler::Summary summary = profiler::summarise(*this);
    Json all{{"graph", graph},
             {"device", device},
             {"launches", summary.launches},
             {"span_ns", summary.span_ns},
             {"idle_ns", summary.idle_ns},
             {"notes", notes}};
    for (const char* list : {"summary", "critical_path", "nodes", "runs"}) all[list] = Json::array();
    for (const profiler::Group& group : summary.groups) {
        all["summary"].push_back({{"name", group.name},
                                  {"count", group.runs.size()},
                                  {"total_ns", group.total_ns},
                                  {"mean_ns", group.mean_ns()},
                                  {"min_ns", group.runs[0]->work_ns()},
                                  {"max_ns", group.longest().work_ns()},
                                  {"p95_ns", group.percentile_ns(95)},
                                  {"wait_ns", group.wait_ns},
                                  {"gb_per_s", or_null(group.gigabytes_per_second)},
                                  {"gb_per_s_is_estimate", group.throughput_is_estimate},
                                  {"compute_percent", or_null(group.compute_percent)}});
    }
    for (const NodeRun* run : summary.critical_path) all["critical_path"].push_back(run - runs.data());
    for (const ProfiledNode& node : nodes) {
        all["nodes"].push_back({{"id", node.info.index},
                                {"name", node.info.name},
                                {"kind", profiler::kind_name(node.info.kind)},
                                {"lines", node.info.lines},
                                {"parent", node.info.parent < 0 ? Json() : Json(node.info.parent)},
                                {"deps", node.dependencies},
                                {"analysed_bytes", node.analysed_bytes}});
    }
    for (const NodeRun& run : runs) all["runs"].push_back(run_json(*this, run));
    return dump(all, 1);
}

std::string Profile::csv() const {
    std::string text;
    const auto add_row = [&](const NodeRun& run, bool heading) {
        const Json fields = run_json(*this, run);
        for (const auto& field : fields.items()) text += (heading ? field.key() : csv_field(field.value())) + ',';
        text.back() = '\n';
    };
    add_row({}, true);
    for (const NodeRun& run : runs) add_row(run, false);
    return text;
}

std::string Profile::trace() const {
    Json events = Json::array();
    events.push_back(
        {{"ph", "M"}, {"pid", 1}, {"name", "process_name"}, {"args", {{"name", graph + " on " + device}}}});
    // Slices of one track may nest but not overlap, and those of one stream do overlap across programmatic edges.
    const std::vector<uint32_t> rows = profiler::timeline_rows(runs);
    for (size_t i = 0; i < runs.size(); ++i) {
        const NodeRun& run = runs[i];
        const auto add = [&](const std::string& name, const char* category, uint64_t start_ns, uint64_t length_ns) {
            events.push_back({{"ph", "X"},
                              {"pid", 1},
                              {"tid", rows[i] + 1},
                              {"name", name},
                              {"cat", category},
                              {"ts", start_ns / 1000.0},
                              {"dur", length_ns / 1000.0},
                              {"args", run_json(*this, run)}});
        };
        if (run.wait_ns != 0) add("waiting", "wait", run.start_ns, run.wait_ns);
        add(run.name, profiler::kind_name(run.kind), run.start_ns + run.wait_ns, run.work_ns());
    }
    return dump({{"displayTimeUnit", "ns"}, {"traceEvents", std::move(events)}}, -1);
}

}  // namespace cgc
