#include "runtime/tune/schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cgc/error.hpp>
#include <charconv>
#include <utility>

#include "runtime/format/gpu_figures.hpp"
#include "runtime/jit/digest.hpp"

namespace cgc::tune {
namespace {

constexpr std::string_view heading = "cgc schedule 1", spaces = " \t\r\f\v";

[[noreturn]] void refuse(const std::string& reason) { throw Error(Error::Kind::program, reason); }

bool is_control(unsigned char letter) { return letter < ' ' || letter == 0x7f; }

std::vector<std::string_view> statements_of(std::string_view text) {
    std::vector<std::string_view> lines = clean_lines(text);
    std::erase_if(lines, [](std::string_view line) { return line.starts_with('#'); });
    return lines;
}

std::string checksum_line(const std::vector<std::string_view>& statements) {
    return "checksum " + cache::digest(fmt::to_string(fmt::join(statements, "\n"))).substr(0, 8);
}

/// Takes the first word off `rest`.
std::string_view next_word(std::string_view& rest) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    return word;
}

template <class Number>
bool parse(std::string_view text, Number& number) {
    const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
    return fault == std::errc() && end == text.data() + text.size();
}

bool read_assignment(std::string_view rest, std::map<std::string, int64_t>& values) {
    const auto [entry, is_new] = values.emplace(next_word(rest), 0);
    return is_new && !entry->first.empty() && parse(rest, entry->second);
}

bool read_figure(std::string_view rest, format::GpuDescription& gpu) {
    const std::string_view name = next_word(rest);
    bool is_valid = false;
    format::for_each_figure(gpu, [&](const format::GpuFigure& figure, auto& number) {
        if (name == figure.name)
            is_valid = number == 0 && parse(rest, number) && number >= figure.least && number <= figure.most;
    });
    return is_valid;
}

bool read_statement(std::string_view rest, Schedule& schedule) {
    if (one_line(rest) != rest) return false;
    const std::string_view word = next_word(rest);
    if (word == "graph") return std::exchange(schedule.graph, rest).empty();
    if (word == "source") return std::exchange(schedule.source, rest).empty();
    if (word == "size") return read_assignment(rest, schedule.sizes);
    if (word == "architecture") return schedule.architecture == 0 && parse(rest, schedule.architecture);
    if (word == "gpu") return !std::exchange(schedule.gpu, format::GpuDescription{std::string(rest)});
    if (word == "figure") return schedule.gpu && read_figure(rest, *schedule.gpu);
    return word == "choose" && read_assignment(rest, schedule.choices);
}

}  // namespace

std::vector<std::string_view> clean_lines(std::string_view text) {
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        const std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(text.size(), line.size() + 1));
        if (const size_t first = line.find_first_not_of(spaces); first != std::string_view::npos)
            lines.push_back(line.substr(first, line.find_last_not_of(spaces) + 1 - first));
    }
    return lines;
}

std::string one_line(std::string_view name) {
    std::string line;
    for (const char letter : name) {
        if (letter != ' ' && !is_control(letter))
            line += letter;
        else if (!line.empty() && line.back() != ' ')
            line += ' ';
    }
    if (line.ends_with(' ')) line.pop_back();
    return line;
}

std::string assignments(const std::map<std::string, int64_t>& values) {
    std::string text;
    for (const auto& [name, value] : values) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
    return text;
}

std::string sealed(std::string_view lines) { return fmt::format("{}{}\n", lines, checksum_line(statements_of(lines))); }

std::string write_schedule(const Schedule& schedule, std::string_view remarks) {
    std::string text;
    const auto add = [&](std::string_view line) { text += one_line(line) + '\n'; };
    for (const std::string_view remark : clean_lines(remarks)) add(fmt::format("# {}", remark));
    add(heading);
    add("graph " + schedule.graph);
    add("source " + schedule.source);
    for (const auto& [name, size] : schedule.sizes) add(fmt::format("size {} {}", name, size));
    add(fmt::format("architecture {}", schedule.architecture));
    if (schedule.gpu) {
        add("gpu " + schedule.gpu->name);
        format::for_each_figure(*schedule.gpu, [&](const format::GpuFigure& figure, auto number) {
            // One that is left out is the typical card's.
            if (number >= figure.least && number <= figure.most) add(fmt::format("figure {} {}", figure.name, number));
        });
    }
    for (const auto& [name, value] : schedule.choices) add(fmt::format("choose {} {}", name, value));
    return sealed(text);
}

Schedule read_schedule(std::string_view text) {
    std::vector<std::string_view> statements = statements_of(text);
    if (statements.empty() || !statements.front().starts_with("cgc schedule ")) refuse("it is not a schedule");
    if (statements.front() != heading) refuse("it is damaged, or for another version of cgc");
    const std::string_view last = statements.back();
    statements.pop_back();
    if (statements.empty() || last != checksum_line(statements)) refuse("it is damaged, or has been edited");
    Schedule schedule;
    for (size_t i = 1; i < statements.size(); ++i) {
        if (!read_statement(statements[i], schedule))
            refuse(fmt::format("it is damaged at '{:.60}'", one_line(statements[i])));
    }
    if (schedule.graph.empty() || schedule.source.empty() || schedule.architecture == 0)
        refuse("it doesn't say what it is for");
    return schedule;
}

}  // namespace cgc::tune
