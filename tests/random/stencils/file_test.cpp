// A program's data, and the directives that give it to a file test.
#include <fmt/ranges.h>

#include "tests/random/stencils/program.hpp"

namespace cgc::test::random::stencils {

/// Keep in step with the formula below.
double first_value(const Filling& filling, uint32_t index) {
    return filling.least + ((index + 1) * filling.multiplier >> 5) % filling.count * filling.step;
}

std::string as_file_test(const Program& program) {
    std::string text = fmt::format("// {}\n{}", fmt::join(program.idioms, "\n// "), program.text);
    text += fmt::format("//! options --fmad=false{}\n", program.gpu.empty() ? "" : " --gpu=" + program.gpu);
    text += "//! tolerance 0\n";
    for (const auto& [name, filling] : program.arrays) {
        text += fmt::format("//! set {} = {} + (uint32((i + 1) * {}) >> 5) % {} * {}\n", name, filling.least,
                            filling.multiplier, filling.count, filling.step);
    }
    for (const auto& launch : program.launches) {
        text += "//! ";
        for (const auto& [name, value] : launch) text += fmt::format("set {} = {}; ", name, value);
        text += "launch\n";
    }
    return text;
}

}  // namespace cgc::test::random::stencils
