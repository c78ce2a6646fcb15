// How much a thread computes, in the instructions that a GPU's description counts.
#pragma once

#include "compiler/ir/walk.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/search.hpp"

namespace cgc::plan {

/// Of a thread that runs each of the node's launches, through all the trips of their loops.
inline double instructions_a_thread(const ir::Graph& graph, const ir::Node& node) {
    double instructions = 0;
    ir::for_each_launch(node, [&](const ir::Launch& launch) {
        const kernels::Summary& summary = *graph.kernels[launch.kernel].summary;
        instructions += summary.instructions;
        for (const kernels::Loop& loop : summary.loops) {
            const double trips = trips_in_all(graph, launch, loop.number);
            instructions += loop.instructions * (trips < INT32_MAX / 2 ? trips : usual_trips);
        }
    });
    return instructions;
}

}  // namespace cgc::plan
