// CUPTI's records of what ran, and which node each belongs to.
#pragma once

#include <cgc/profiler.hpp>
#include <map>
#include <unordered_map>

namespace cgc::profiler {

struct Record {
    NodeRun run;  ///< With the kernel's name in the module, and the GPU's own clock.
    uint64_t cuda_node = 0;
};

/// What is known of the numbers that CUPTI gives to graph nodes.
struct NodeIds {
    std::unordered_map<uint64_t, uint32_t> indices;
    /// Instantiating a graph clones its nodes, and records name the clones.
    std::unordered_map<uint64_t, uint64_t> originals;
    /// By node index; for a record whose number is unknown.
    std::map<uint32_t, std::string> kernel_names;
};

/// Ties records to nodes, names them after the nodes, orders them and starts their clock at zero.
std::vector<NodeRun> attribute(std::vector<Record> records, const std::vector<ProfiledNode>& nodes, const NodeIds& ids);

}  // namespace cgc::profiler
