// How a brick sequence lays its threads over a launch's indices, whatever shape the launch was given.
//
//     if (row < 512 && column >= 100 && column < 512) c[row * 512 + column] = …;
//
// The grid's x runs along the columns from 100, and its y along the rows. Each thread takes a *brick* of neighbouring
// elements, such as 4 × 4. A brick that sticks out repeats its last elements, which is harmless because all that they
// write is held in registers.
#pragma once

#include "compiler/ir/graph.hpp"

namespace cgc::ir {

struct Bricks {
    struct Axis {
        uint32_t digit = 0;  ///< Of the leader's domain.
        uint32_t length = 1;
    };

    std::vector<Axis> axes;  ///< Along the grid's x, y and z.
    uint32_t leader = 0;     ///< Among the steps.
    /// For each step, a loop of its summary that a brick's elements run in *lockstep*: as one loop, each trip of which
    /// makes a trip for each of them. They then share its loads.
    std::vector<std::optional<size_t>> lockstep_loops;
    uint32_t unrolling = 1;  ///< Of those loops.
    uint32_t blocks_to_hold = 0;

    uint32_t volume() const {
        uint32_t elements = 1;
        for (const Axis& axis : axes) elements *= axis.length;
        return elements;
    }
};

/// Whether every element has the same digits in both.
inline bool has_same_digits(const Domain& a, const Domain& b) {
    return std::ranges::equal(a.digits, b.digits, [](const Domain::Digit& x, const Domain::Digit& y) {
        return x.weight == y.weight && x.radix == y.radix && x.extent == y.extent;
    });
}

/// Null unless the node is a brick sequence.
inline const Bricks* bricks_of(const Node& node) {
    const auto* sequence = std::get_if<Sequence>(&node.work);
    return sequence ? sequence->bricks.get() : nullptr;
}

}  // namespace cgc::ir
