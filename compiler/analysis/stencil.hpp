// Whether some launches are a stencil, which tiles can run. Nothing here knows what is quick.
#pragma once

#include "compiler/analysis/grids.hpp"

namespace cgc::analysis {

/// Whether a node could be a step, going by its summary and its effects alone.
bool may_be_stencil_step(const ir::Graph& graph, const ir::Node& node);

/// Every field is taken to be read later.
std::optional<ir::Stencil> find_stencil(ir::Graph& graph, Traces& traces, std::span<const StencilLaunch> steps);

/// The halo for one trip, for two, and so on to `most_trips`, or until it is too wide for any tile. With
/// `is_only_kernel`, fields that aren't read later needn't end right.
std::vector<ir::TileHalo> find_halos(const ir::Stencil& stencil, int64_t most_trips, bool is_only_kernel);

}  // namespace cgc::analysis
