// What one launch touches: a Summary bound to the launch's shape and arguments.
#pragma once

#include <functional>

#include "compiler/analysis/linear.hpp"
#include "compiler/ir/pointers.hpp"

namespace cgc::analysis {

/// `variable` gives the buffer for a name in a Provenance.
Footprint find_footprint(ir::Graph& graph, const ir::Pointers& pointers, const ir::Launch& launch,
                         const std::function<ir::BufferId(const std::string&)>& variable);

/// A launch's threads that have any effect, as a box in up to three digits.
struct ThreadBox {
    /// Its domain may be nearly all gaps, and has no digit for an axis along which threads only repeat each other.
    /// A touch is universal if every thread in the box makes it.
    Footprint footprint;
    /// For each touch and digit, about how many bytes the address moves with the digit; or nothing if that isn't known.
    std::vector<std::array<std::optional<Wide>, 3>> steps;
    std::vector<bool> is_always_entered;  ///< For each loop.
};

/// The launch must have a domain.
std::optional<ThreadBox> find_thread_box(ir::Graph& graph, const ir::Launch& launch);

/// A thread that certainly makes an access, and the byte of the buffer where it does.
struct Witness {
    std::array<int64_t, 3> thread{};
    std::array<int64_t, 3> block{};
    int64_t byte = 0;
};

/// Tries the threads at the corners of those that make the touch.
std::optional<Witness> find_witness(ir::Graph& graph, const ir::Launch& launch, const Touch& touch,
                                    const std::function<bool(Wide byte)>& is_wanted);

}  // namespace cgc::analysis
