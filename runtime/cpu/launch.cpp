#include "runtime/cpu/launch.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstring>
#include <fstream>

namespace cgc::cpu {
namespace {

template <class T>
T next_argument(const std::byte* arguments, size_t& offset) {
    offset = (offset + sizeof(T) - 1) / sizeof(T) * sizeof(T) + sizeof(T);
    T value{};
    std::memcpy(static_cast<void*>(&value), arguments + offset - sizeof(T), sizeof(T));
    return value;
}

template <class T>
std::string formatted(const std::string& specifier, T value) {
    std::string text(std::max(std::snprintf(nullptr, 0, specifier.c_str(), value), 0), ' ');
    std::snprintf(text.data(), text.size() + 1, specifier.c_str(), value);
    return text;
}

}  // namespace

uint64_t volume(const Dim3& extents) { return uint64_t{extents[0]} * extents[1] * extents[2]; }

Dim3 coordinates(uint64_t index, const Dim3& extents) {
    return {static_cast<uint32_t>(index % extents[0]), static_cast<uint32_t>(index / extents[0] % extents[1]),
            static_cast<uint32_t>(index / extents[0] / extents[1])};
}

std::string Launch::describe(ThreadId thread) const {
    return fmt::format("thread ({}) of block ({})", fmt::join(coordinates(thread.rank, node.block), ","),
                       fmt::join(coordinates(thread.block, grid), ","));
}

std::string Launch::report(SiteIndex site, const char* severity, const std::string& message, ThreadId thread) const {
    return fmt::format("{}\nnote: in {}, launching {}", diagnostic(code.sites[site], severity, message),
                       describe(thread), cpu::describe(node));
}

std::string describe(const format::Node& node) {
    if (node.lines.empty()) return fmt::format("'{}'", node.name);
    return fmt::format("'{}' (line{} {})", node.name, node.lines.size() > 1 ? "s" : "", fmt::join(node.lines, ", "));
}

std::string diagnostic(const Site& site, const char* severity, const std::string& message) {
    if (site.line == 0) return fmt::format("{}: {}", severity, message);
    const uint32_t column = std::max(site.column, 1U);
    std::string head = fmt::format("{}:{}:{}: {}: {}", site.file, site.line, column, severity, message);
    std::ifstream file(site.file);
    std::string line;
    for (uint32_t i = 0; i < site.line; ++i) std::getline(file, line);
    if (!file || column > line.size()) return head;
    if (line.ends_with('\r')) line.pop_back();
    std::string indent;
    for (const char c : line.substr(0, column - 1)) {
        if ((c & 0xc0) != 0x80) indent += c == '\t' ? c : ' ';  // One for each UTF-8 character.
    }
    return fmt::format("{}\n{}\n{}^", head, line, indent);
}

std::string format_print(const char* format, const std::byte* arguments, int& argument_count) {
    std::string text;
    size_t offset = 0;
    for (const char* at = format; *at != 0; ++at) {
        if (*at != '%') {
            text += *at;
            continue;
        }
        std::string specifier = "%";
        for (++at; *at != 0 && std::strchr("#-+ .*0123456789hlzjt", *at); ++at) {
            specifier += *at == '*' ? std::to_string(next_argument<int>(arguments, offset)) : std::string(1, *at);
        }
        if (*at == 0) break;
        specifier += *at;
        if (*at == 's') {
            const char* string = next_argument<const char*>(arguments, offset);
            text += formatted(specifier, string ? string : "(null)");
        } else if (std::strchr("aAeEfFgG", *at)) {
            text += formatted(specifier, next_argument<double>(arguments, offset));
        } else if (std::strchr("cdiouxXp", *at)) {
            const bool is_long = specifier.find_first_of("lzjtp") != std::string::npos;
            text += is_long ? formatted(specifier, next_argument<int64_t>(arguments, offset))
                            : formatted(specifier, next_argument<int>(arguments, offset));
        } else {
            text += *at == '%' ? "%" : specifier;
            continue;
        }
        ++argument_count;
    }
    return text;
}

}  // namespace cgc::cpu
