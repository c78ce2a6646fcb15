// A random stencil program. It has no evaluator: what it should compute is what it computes at -O0.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace cgc::test::random::stencils {

/// What an array holds before the first launch: `least + hash(index, multiplier) % count * step`.
struct Filling {
    uint32_t multiplier = 1;
    uint32_t count = 1;
    double least = 0;
    double step = 1;
};

struct Program {
    std::string text;
    std::string gpu;                                   ///< The test GPU to plan for, if any.
    std::map<std::string, Filling> arrays;             ///< All that the caller sees.
    std::vector<std::map<std::string, int>> launches;  ///< The scalars and bounded sizes of each.
    std::set<std::string> idioms;                      ///< Such as "border: clamped".
};

Program generate(uint64_t seed);

double first_value(const Filling& filling, uint32_t index);
std::string as_file_test(const Program& program);

}  // namespace cgc::test::random::stencils
