// When two launches may run in one kernel. The fusing passes and the verifier both ask.
#pragma once

#include "compiler/ir/graph.hpp"
#include "compiler/kernels/effects/footprint.hpp"

namespace cgc::passes {

/// Who owns the data: an element's thread, or a block.
using Ownership = std::optional<kernels::Placement> kernels::Touch::*;

struct Obstacle {
    ir::BufferId buffer = 0;
    const kernels::Touch* earlier = nullptr;  ///< Null where the conflict isn't between accesses in the kernels.
    const kernels::Touch* later = nullptr;
};

/// A conflict between two Launch nodes that would not stay in order if each owner ran its share of both.
std::optional<Obstacle> find_obstacle(const ir::Graph& graph, const ir::Node& earlier, const ir::Node& later,
                                      Ownership ownership);

inline const kernels::Footprint& footprint_of(const ir::Node& node) {
    return *std::get<ir::Launch>(node.work).footprint;
}

}  // namespace cgc::passes
