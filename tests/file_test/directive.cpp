#include "tests/file_test/directive.hpp"

#include <algorithm>

namespace cgc::test {

std::string trim(std::string_view text) {
    const size_t first = text.find_first_not_of(" \t\r");
    if (first == std::string_view::npos) return "";
    return std::string(text.substr(first, text.find_last_not_of(" \t\r") - first + 1));
}

std::string unquote(const std::string& text) {
    return text.size() >= 2 && text.front() == '"' && text.back() == '"' ? text.substr(1, text.size() - 2) : text;
}

std::vector<std::string> split(std::string_view text, std::string_view separator) {
    std::vector<std::string> parts;
    bool quoted = false;
    for (size_t at = 0, start = 0; at <= text.size(); ++at) {
        if (at < text.size() && text[at] == '"') quoted = !quoted;
        if (at < text.size() && (quoted || !text.substr(at).starts_with(separator))) continue;
        if (std::string part = trim(text.substr(start, at - start)); !part.empty()) parts.push_back(std::move(part));
        start = std::min(at + separator.size(), text.size());
    }
    return parts;
}

std::vector<Case> read_cases(std::string_view source) {
    Case common;
    std::vector<Case> cases;
    for (int line = 1; !source.empty(); ++line) {
        const std::string_view text = source.substr(0, source.find('\n'));
        source.remove_prefix(std::min(text.size() + 1, source.size()));
        const size_t mark = text.find("//!");
        if (mark == std::string_view::npos) continue;

        Directive directive{line};
        for (std::string part : split(text.substr(mark + 3), ";")) {
            const size_t colon = part.find_first_not_of("012", 1);
            if (part[0] == 'O' && colon > 1 && colon != std::string::npos && part[colon] == ':') {
                directive.levels = part.substr(1, colon - 1);
                part = trim(part.substr(colon + 1));
            }
            const size_t end = std::min(part.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"), part.size());
            directive.word = part.substr(0, end);
            directive.text = trim(part.substr(end));
            if (directive.word == "case") {
                cases.push_back({directive.text, common.directives});
            } else {
                (cases.empty() ? common : cases.back()).directives.push_back(directive);
            }
        }
    }
    if (cases.empty() && !common.directives.empty()) cases.push_back(common);
    return cases;
}

}  // namespace cgc::test
