// The ways in which stages and buffers make up a step.
#pragma once

#include <optional>

#include "tests/random/stencils/draft.hpp"

namespace cgc::test::random::stencils {

/// Statements of the graph. Those of a step may use its number, `t`.
struct Scheme {
    std::string before;
    std::string step;
    std::string after;
    Field latest;                   ///< Wholly written after each step.
    std::optional<Field> previous;  ///< Likewise.
};

Scheme any_time_step(Draft& draft);
/// Stages from an input to an output, for a graph with no loop.
std::string any_filter(Draft& draft);

}  // namespace cgc::test::random::stencils
