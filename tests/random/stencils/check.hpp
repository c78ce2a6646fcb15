// Compares what programs compute when they are optimised with what they compute at -O0.
#pragma once

#include "tests/random/settings.hpp"
#include "tests/random/stencils/program.hpp"

namespace cgc::test::random::stencils {

/// A kind of program, and the optimisations that it is for.
struct Family {
    std::string name;  ///< As in its flag.
    Program (*generate)(uint64_t seed) = nullptr;
    std::vector<std::string> statistics;
};

/// Prints each failure, and how many programs got each optimisation. `command` is the tester's own, for reproducing a
/// failure. Returns the exit status.
int run_programs(const Family& family, const Settings& settings, const std::string& command);

}  // namespace cgc::test::random::stencils
