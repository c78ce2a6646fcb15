// How long a stencil takes in tiles of each shape, and without them. Nothing here knows what is legal.
#pragma once

#include <span>

#include "compiler/ir/graph.hpp"

namespace cgc::plan {

struct TileChoice {
    ir::TileShape shape;
    int64_t kernels = 1;
    int64_t trips = 1;  ///< That those make between them. A stream may leave a few.
    double time = 0;    ///< In microseconds, with the trips that are left.
};

/// The quickest way to make `trips` of a stencil whose launches are `steps`, if that beats running them untiled.
std::optional<TileChoice> choose_tiles(const ir::Graph& graph, const ir::Stencil& stencil,
                                       std::span<const ir::Node> steps, int64_t trips);

}  // namespace cgc::plan
