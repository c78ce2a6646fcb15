#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <sstream>

#include "tests/file_test/checks.hpp"

namespace cgc::test {
namespace {

/// A line or column of 0 is unknown, or in an expectation any.
struct Message {
    std::string severity;
    std::string file;
    int line = 0;
    int column = 0;
    std::string text;
};

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::vector<Message> parse_messages(const std::string& rendered, bool rejected) {
    std::vector<Message> messages;
    std::istringstream lines(rendered);
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with(' ')) continue;  // the quoted source
        for (const char* severity : {"error", "warning", "note"}) {
            const std::string mark = fmt::format(": {}: ", severity);
            const size_t end = line.find(mark);
            if (end == std::string::npos) continue;
            const size_t colon = line.find(':');
            Message message{severity, file_name(line.substr(0, colon)), 0, 0, line.substr(end + mark.size())};
            char separator = 0;
            std::istringstream(line.substr(colon + 1)) >> message.line >> separator >> message.column;
            messages.push_back(message);
            break;
        }
    }
    if (rejected && std::ranges::count(messages, "error", &Message::severity) == 0) {
        messages.push_back({"error", "", 0, 0, rendered});
    }
    return messages;
}

Message expected_by(const Directive& directive, const std::string& path) {
    Message expected{directive.word, file_name(path), directive.line, 0, directive.text};
    if (directive.text.starts_with('@')) {
        const size_t end = std::min(directive.text.find(' '), directive.text.size());
        std::string place = directive.text.substr(1, end - 1);
        expected.text = trim(directive.text.substr(end));
        if (place == "*") return {directive.word, "", 0, 0, unquote(expected.text)};
        if (place.find('.') != std::string::npos) {
            expected.file = file_name(place.substr(0, place.find(':')));
            place.erase(0, place.find(':') + 1);
        }
        if (place[0] != ':') expected.line = std::stoi(place) + (std::isdigit(place[0]) ? 0 : directive.line);
        if (const size_t colon = place.find(':'); colon != std::string::npos) {
            expected.column = std::stoi(place.substr(colon + 1));
        }
    }
    expected.text = unquote(expected.text);
    return expected;
}

bool matches(const Message& found, const Message& expected) {
    return found.severity == expected.severity && found.text.find(expected.text) != std::string::npos &&
           (expected.line == 0 || (found.file == expected.file && found.line == expected.line)) &&
           (expected.column == 0 || found.column == expected.column);
}

}  // namespace

bool is_diagnostic(const Directive& directive) {
    return directive.word == "error" || directive.word == "warning" || directive.word == "note";
}

void check_diagnostics(const std::vector<Directive>& directives, const std::string& path, const std::string& rendered,
                       bool rejected) {
    std::vector<Message> found = parse_messages(rendered, rejected);
    std::string faults;
    for (const Directive& directive : directives) {
        if (!is_diagnostic(directive)) continue;
        const Message expected = expected_by(directive, path);
        const auto match =
            std::ranges::find_if(found, [&](const Message& message) { return matches(message, expected); });
        if (match != found.end()) {
            found.erase(match);
        } else {
            faults += fmt::format("line {}: missing {} {}\n", directive.line, directive.word, directive.text);
        }
    }
    for (const Message& message : found) {
        if (message.severity == "note") continue;
        faults += fmt::format("line {}: unexpected {}: {}\n", message.line, message.severity, message.text);
    }
    if (!faults.empty()) throw Failure(faults + "the compiler said:\n" + rendered);
}

}  // namespace cgc::test
