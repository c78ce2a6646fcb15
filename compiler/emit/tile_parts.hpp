// One cell's call of a stencil's kernel, and the names that it shares with the rest of a tiling's code.
//
// The kernel's pointers to fields are false ones, which only say where in which array an element is. Each site hands
// its address to a *router*, which gives the element's place in registers or shared memory.
#pragma once

#include "compiler/emit/plans.hpp"
#include "compiler/ir/tile_layout.hpp"

namespace cgc::emit {

/// The variables that hold a cell's place in the grid.
inline constexpr std::array<std::string_view, 3> cell_names{"cgc_x", "cgc_y", "cgc_z"};

/// Those that hold its place in its thread's brick, whose first cell is at `cgc_firstN`.
inline constexpr std::array<std::string_view, 3> brick_names{"cgc_i", "cgc_j", "cgc_k"};

/// Needs those, `cgc_trip`, and each field's `cgc_fieldN` and, where it has them, `cgc_sharedN` and `cgc_pocketN`.
void write_part(Code& code, const ir::Tiling& tiling, const ir::TileLayout& layout, const ir::TileStep& step,
                const ir::TileStep::Run& run);

}  // namespace cgc::emit
