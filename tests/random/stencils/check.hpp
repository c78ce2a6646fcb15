// Compares what stencil programs compute when they are optimised with what they compute at -O0.
#pragma once

#include "tests/random/settings.hpp"

namespace cgc::test::random::stencils {

/// Prints each failure, and how many programs were tiled. `command` is the tester's own, for reproducing a failure.
/// Returns the exit status.
int run_programs(const Settings& settings, const std::string& command);

}  // namespace cgc::test::random::stencils
