// What the command line asks of the random tester.
#pragma once

#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "runtime/format/compilation.hpp"
#include "tests/random/plant.hpp"

namespace cgc::test::random {

struct Settings {
    uint64_t seed = 1;
    size_t count = 20;
    unsigned jobs = std::thread::hardware_concurrency();
    std::string device;
    std::vector<int> levels = {0, 1, 2};
    unsigned runs = 2;
    bool nvrtc = false;
    bool schedules = false;
    bool host_code = false;
    format::Choices choices;  ///< Of one program, for -O2.
    unsigned shrink_seconds = 120;
    std::string folder = "build/random";
    Fault fault;
    double least_share = 0;  ///< Of a family's programs, that must get each of its optimisations.
};

/// With `schedules`, the settings gain the choices of that seed's program.
Settings for_seed(Settings settings, uint64_t seed);

/// A file test's directive for the choices, if there are any.
std::string choices_directive(const Settings& settings);

/// For one program.
constexpr unsigned timeout_seconds = 120;

}  // namespace cgc::test::random
