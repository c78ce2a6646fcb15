// Compiles graphs while the program runs, through the disk cache. Thread-safe. In the library cgc::jit.
#pragma once

#include <cgc/runtime.hpp>
#include <charconv>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace cgc {

/// A size, or a scalar's default: a number, or its text.
struct JitValue {
    template <class T>
        requires std::is_arithmetic_v<T>
    JitValue(T number) {
        char digits[64];
        text.assign(digits, std::to_chars(digits, digits + sizeof digits, +number).ptr);
    }
    JitValue(const char* spelling) : text(spelling) {}
    JitValue(std::string spelling) : text(std::move(spelling)) {}

    std::string text;
};

struct JitOptions {
    std::map<std::string, JitValue> values{};
    std::string graph{};
    std::vector<std::string> include_directories{};
    std::vector<std::string> definitions{};  ///< "NAME" or "NAME=VALUE".
    /// "sm_90", or "compute_75" for PTX. By default, that of the GPU that `Device::current` would choose.
    std::vector<std::string> architectures{};
    int level = 2;
    uint32_t alignment = 16;
    bool fmad = true;
    bool fast_math = false;
    bool line_info = false;
    /// Receives the compiler's warnings, if there are any.
    std::function<void(const std::string&)> warn{};
    /// The most bytes for the second copies of one stencil's arrays.
    uint64_t tile_memory = UINT64_MAX;
};

/// The Error of a program that doesn't compile holds the diagnostics.
Program jit(const std::string& path, const JitOptions& options = {});

/// The text of a graph, and where it starts in the C++ source.
struct JitSource {
    JitSource(const char* graph, const char* in_file = __builtin_FILE(), uint32_t at_line = __builtin_LINE())
        : text(graph), file(in_file), line(at_line) {}
    JitSource(std::string_view graph, const char* in_file = __builtin_FILE(), uint32_t at_line = __builtin_LINE())
        : text(graph), file(in_file), line(at_line) {}
    JitSource(const std::string& graph, const char* in_file = __builtin_FILE(), uint32_t at_line = __builtin_LINE())
        : text(graph), file(in_file), line(at_line) {}

    std::string_view text;
    const char* file;
    uint32_t line;
};

/// Diagnostics name the C++ file and line. Imports are searched beside that file, then in `include_directories`.
Program jit_source(const JitSource& source, const JitOptions& options = {});

}  // namespace cgc
