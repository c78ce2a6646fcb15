// Pieces of C++ text.
#pragma once

#include <fmt/format.h>

#include <sstream>
#include <string>

namespace cgc::test::random::stencils {

/// "x", "x + 1" or "x - 1".
inline std::string plus(const std::string& text, int amount) {
    return amount == 0 ? text : fmt::format("{} {} {}", text, amount < 0 ? '-' : '+', std::abs(amount));
}

/// In brackets, unless it is one word.
inline std::string grouped(const std::string& text) {
    return text.find(' ') == std::string::npos ? text : "(" + text + ")";
}

inline std::string indented(const std::string& lines) {
    std::string text;
    std::istringstream stream(lines);
    for (std::string line; std::getline(stream, line);) text += fmt::format("    {}\n", line);
    return text;
}

/// Such as a loop or a branch.
inline std::string block(const std::string& head, const std::string& lines) {
    return fmt::format("{}{}{{\n{}}}\n", head, head.empty() ? "" : " ", indented(lines));
}

inline std::string counted_loop(const std::string& counter, const std::string& count, const std::string& lines) {
    return block(fmt::format("for (int {0} = 0; {0} < {1}; {0}++)", counter, count), lines);
}

}  // namespace cgc::test::random::stencils
