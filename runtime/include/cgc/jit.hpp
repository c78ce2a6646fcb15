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
    template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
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

/// Where the plan comes from, in place of the cost model alone. Below level 2 it has no effect.
struct Tuning {
    /// A file that `cgc tune` wrote. If it is stale or damaged there is a warning, through `warn` or else on standard
    /// error. With `instantiate`, one that doesn't exist yet is written.
    std::string schedule{};
    /// If this is set and no schedule fits, plans are timed, and the choice is kept in the disk cache. It gives a graph
    /// of the program that is ready to launch, always with the same arrays. Those that the graph writes get their
    /// contents back afterwards.
    std::function<Graph(const Program&)> instantiate{};
    double seconds = 60;  ///< For compiling and timing together.
    /// A floating-point result may differ from the unoptimised plan's by this × max(1, its magnitude).
    double tolerance = 1e-4;
    /// Receives a line for each plan.
    std::function<void(const std::string&)> progress{};
};

/// The Error of a program that doesn't compile holds the diagnostics.
Program jit(const std::string& path, const JitOptions& options = {});
Program jit(const std::string& path, const JitOptions& options, const Tuning& tuning);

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
Program jit_source(const JitSource& source, const JitOptions& options, const Tuning& tuning);

}  // namespace cgc
