// How long a launch's threads take when they are laid over its box in some way. Like cost.hpp, it knows no legality.
#pragma once

#include "compiler/analysis/footprint.hpp"
#include "compiler/ir/bricks.hpp"

namespace cgc::plan {

/// A number for each digit of a box.
using PerDigit = std::array<ir::Wide, 3>;

struct ThreadLayout {
    PerDigit brick{1, 1, 1};  ///< In elements.
    PerDigit warp{1, 1, 1};   ///< In threads.
    PerDigit block{1, 1, 1};
    ir::Wide idle_blocks = 0;  ///< Those that start besides.
    ir::Wide repeats = 1;      ///< Of each warp.
};

class BrickCost {
public:
    BrickCost(const ir::Graph& graph, const ir::Launch& launch, const analysis::ThreadBox& box);

    /// The most values that each digit has in the box; 1 for those that it lacks.
    const PerDigit& extents() const { return extents_; }

    /// In microseconds, without the launch.
    double time(const ThreadLayout& layout) const;

    /// The loads that each element makes in an outermost loop, if those of a brick make equal ones only once.
    double loads_in(const kernels::Loop& loop, const PerDigit& brick) const;

private:
    /// How many pieces of `unit` bytes a touch reaches, in so many threads that are `spacing` elements apart.
    double pieces_reached(size_t touch, const PerDigit& threads, const PerDigit& spacing, ir::Wide unit) const;
    double different_addresses(size_t touch, const PerDigit& brick) const;

    struct Use {
        double times = 1;  ///< For each element.
        int64_t outermost_loop = kernels::Loop::none;
    };

    const ir::Graph& graph_;
    const analysis::ThreadBox& box_;
    PerDigit extents_{1, 1, 1};
    size_t own_x_ = 0;         ///< The digit along which the launch's own warps lie.
    std::vector<Use> uses_;    ///< For each touch.
    double instructions_ = 0;  ///< Of each element, but for its accesses.
};

}  // namespace cgc::plan
