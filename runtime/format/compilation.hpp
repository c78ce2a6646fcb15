// What is asked of the compiler and what it answers. It lives here so that the JIT needs no compiler header.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/format/gpu_description.hpp"
#include "runtime/format/image.hpp"

namespace cgc::format {

/// One decision among plans that are all legal, and the values that it may take. The first is the default.
struct Choice {
    std::string name;
    std::vector<int64_t> values;
};

/// By name. One that isn't here has its default.
using Choices = std::map<std::string, int64_t>;

/// What a schedule asks of the compiler.
struct Steering {
    Choices choices;
    uint32_t architecture = 0;          ///< The only one that is steered; 0 for all.
    std::optional<GpuDescription> gpu;  ///< For that architecture, in place of the request's.
};

struct Request {
    /// The .cg file. With `text`, only the name that diagnostics use and the place that imports are relative to.
    std::string path;
    std::optional<std::string> text;
    uint32_t first_line = 1;

    /// Fixed sizes, and new defaults for scalars and bounded sizes, as typed: "1080", "0.3".
    std::map<std::string, std::string> values;
    std::string graph;
    std::vector<std::string> include_directories;
    std::vector<std::string> definitions;
    /// "sm_90", "sm_90a", "90" or "compute_75" (PTX). Empty: sm_90, and PTX for the oldest GPU that NVRTC supports.
    std::vector<std::string> architectures;
    /// The GPU to plan for. A figure that is 0, and a name that is empty, are as shipped for the architecture.
    std::optional<GpuDescription> gpu;
    int level = 2;
    uint32_t alignment = 16;
    bool fmad = true;
    bool fast_math = false;
    bool line_info = false;
    /// Leave out NVRTC, for the CPU device and for text output. Only the first architecture is compiled.
    bool source_only = false;
    bool colour = false;

    /// Text to make beside the image, from the first architecture.
    enum class Report { none, explanation, full_explanation, dot, ir } report = Report::none;
    std::string after_pass;  ///< For `ir`; by default the last.

    /// Write what the optimiser assumed as assertions, for a CPU device that checks. The graph's shape is the same.
    bool checked = false;
    /// The most bytes for the second copies of one stencil's arrays.
    uint64_t tile_memory = UINT64_MAX;
    Steering steering;
};

struct Compilation {
    Image image;
    std::string warnings;
    std::string report;
    std::map<std::string, uint64_t> statistics;  ///< How often each optimisation applied.
    std::vector<std::string> files;              ///< Every .cg and CUDA file of the user's that was read.
    /// For the cache: system headers and tools that were read, and each place where a file was looked for.
    std::set<std::string> consulted;
    std::vector<Choice> choices;  ///< Those that may give the first architecture another plan.
};

/// A parameter as declared, before the sizes have values.
struct DeclaredParameter {
    std::string name;
    ParameterKind kind = ParameterKind::scalar;
    ElementType type;
    bool has_default = false;
    /// For each extent, the size that stands alone there, or "".
    std::vector<std::string> extents;
    bool host = false;
    /// Of a list of arrays, whose `extents` are its members': the size that stands alone as its length, or "".
    std::optional<std::string> list_length;
    /// The text of each extent, of a list's length and of the default. A compiled graph has none of them.
    std::vector<std::string> written_extents;
    std::string written_length, written_default;
};

/// A compiled graph has no lists: each member is an array parameter of its own, with a name such as "w[3]".
std::string member_name(std::string_view list, size_t position);
/// The list that a parameter is a member of, or else its own name.
inline std::string_view declared_name(std::string_view name) { return name.substr(0, name.find('[')); }
size_t member_count(const Image& image, std::string_view list);

/// The parameters of a compiled graph. Its fixed sizes have become constants, so no extent names one.
std::vector<DeclaredParameter> signature_of(const Image& image);

}  // namespace cgc::format
