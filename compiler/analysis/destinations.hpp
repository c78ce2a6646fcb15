// Where an access may go, when its pointer is chosen among several: by the kernel, by the graph, or by both.
#pragma once

#include "compiler/analysis/evaluator.hpp"
#include "compiler/ir/pointers.hpp"

namespace cgc::analysis {

struct Destination {
    ir::BufferId buffer = 0;
    std::optional<Linear> offset;  ///< In bytes, for a thread that goes to this buffer.
};

/// One for each way in which `evaluator`'s threads may choose, leaving out null and their own memory. Empty if the
/// choice can't be followed. `variables` are the buffers of the access's `provenance.variables`.
std::optional<std::vector<Destination>> find_destinations(Evaluator& evaluator, const Binding& binding,
                                                          const ir::Pointers& pointers, const Access& access,
                                                          std::span<const ir::BufferId> variables);

}  // namespace cgc::analysis
