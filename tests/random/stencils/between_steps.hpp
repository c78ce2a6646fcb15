// The small jobs between a loop's stages: refreshing ghost cells, and adding a source that changes with the step `t`.
#pragma once

#include "tests/random/stencils/sums.hpp"

namespace cgc::test::random::stencils {

/// More than any loop takes.
constexpr int step_limit = 48;

/// Launches that set the cells within the grid's radius of each side.
std::string refresh_ghosts(Draft& draft, const Fields& fields);

/// A statement of the graph that changes one cell, or one line.
std::string add_source(Draft& draft, const Field& field);
/// A statement of a stage that does so.
std::string add_inner_source(Draft& draft, Kernel& kernel, const Sum& sum);

}  // namespace cgc::test::random::stencils
