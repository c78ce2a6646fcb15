// Questions about what two accesses have in common.
#pragma once

#include "compiler/ir/graph.hpp"

namespace cgc::analysis {

/// Whether they may touch one byte, and one of them writes it.
bool conflict(const ir::Touch& a, const ir::Touch& b);

/// Whether no byte is touched through `a` by one owner and through `b` by another.
bool same_owner(const ir::Region& a, const ir::Region& b);

/// The elements that each block runs: so many neighbours; or, with a `pitch`, so many in each of `rows` rows.
struct Share {
    int64_t length = 0;  ///< 0 for a step that has its own blocks.
    int64_t pitch = 0;
    uint32_t rows = 1;
    int axis = 0;                   ///< Of the grid, along which rectangles lie side by side.
    std::array<int64_t, 2> grid{};  ///< For rectangles.
};

/// Of a step of a sequence.
Share share_of(const ir::Graph& graph, const ir::Sequence& sequence, const ir::Node& step);

/// The region of a block that runs its share of the elements, given that of an element.
std::optional<ir::Region> in_shares(const ir::Graph& graph, ir::Region per_element, const Share& share);

/// What a node with this touch must declare. The touch must have a buffer.
ir::Effect effect_of(const ir::Touch& touch, bool writes);

}  // namespace cgc::analysis
