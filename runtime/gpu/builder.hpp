// Puts a variant's nodes, edges and conditions into a CUDA graph.
#pragma once

#include <vector>

#include "runtime/gpu/steps.hpp"

namespace cgc::gpu {

/// A node of the variant. A conditional node's slot is followed by those of its bodies.
struct Slot {
    const format::Node& node;
    std::unique_ptr<Step> step;
    bool is_stale = false;  ///< The executable graph has older values.
    /// CUDA doesn't say that a disabled node passes on the order of a programmatic edge, so a kernel that has ever
    /// been empty gets ordinary edges.
    bool was_empty = false;
};

struct BuiltNode {
    CUgraphNode handle = nullptr;
    bool is_placeholder = false;  ///< An empty node, which can't be turned into the step's own.
    bool has_programmatic_edge = false;
    bool enabled = true;
};

struct Built {
    std::vector<BuiltNode> nodes;  ///< By slot.
    std::vector<CUgraphConditionalHandle> conditions;
    std::vector<CUgraphNode> first;  ///< The outermost nodes that depend on no other.
    std::vector<CUgraphNode> last;   ///< Those that no other depends on.
};

/// Nodes that come back as not `enabled` must be disabled in the executable graph.
Built build(const Environment& environment, std::vector<Slot>& slots, CUgraph graph, Destination destination);

}  // namespace cgc::gpu
