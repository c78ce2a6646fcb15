// The `//!` comments of a file test.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace cgc::test {

/// An expectation that doesn't hold, or a directive that makes no sense.
struct Failure : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Directive {
    int line = 0;
    std::string levels = "012";
    std::string word;
    std::string text;

    bool applies_at(int level) const { return levels.find(static_cast<char>('0' + level)) != std::string::npos; }
};

/// One compilation of the file, at each level.
struct Case {
    std::string name;
    std::vector<Directive> directives;
};

/// Empty if the file has no directive.
std::vector<Case> read_cases(std::string_view source);

std::string trim(std::string_view text);
std::string unquote(const std::string& text);
/// The trimmed parts between separators that are outside quotes, without the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separator);

}  // namespace cgc::test
