// What the command line asks of the random tester.
#pragma once

#include <cstdint>
#include <string>
#include <thread>
#include <vector>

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
    unsigned shrink_seconds = 120;
    std::string folder = "build/random";
    Fault fault;
    double least_tiled = 0;  ///< A share of the stencil programs.
};

/// For one program.
constexpr unsigned timeout_seconds = 120;

}  // namespace cgc::test::random
