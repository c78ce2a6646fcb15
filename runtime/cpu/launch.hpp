// One run of a kernel node, and how to speak of its threads and places in a diagnostic.
#pragma once

#include <string>
#include <vector>

#include "runtime/cpu/host_code.hpp"

namespace cgc::cpu {

constexpr uint32_t warp_size = 32;

struct ThreadId {
    uint32_t block = 0;  ///< Counted along x, then y, then z.
    uint32_t rank = 0;

    bool operator==(const ThreadId&) const = default;
};

/// Where one shared variable lies in a block's shared memory.
struct SharedPlace {
    uint32_t slot = 0;
    uint64_t offset = 0;
    uint64_t bytes = 0;
};

struct Launch {
    const format::Node& node;
    const HostCode& code;
    const HostKernel& kernel;
    void* const* arguments;
    Dim3 grid;

    uint32_t block_threads() const { return node.block[0] * node.block[1] * node.block[2]; }
    /// "thread (3,0,0) of block (1,0,0)"
    std::string describe(ThreadId thread) const;
    /// A diagnostic at a site, with a note that names the thread and this launch.
    std::string report(SiteIndex site, const char* severity, const std::string& message, ThreadId thread) const;
};

uint64_t volume(const Dim3& extents);
/// The coordinates of the element `index`, counting along x first.
Dim3 coordinates(uint64_t index, const Dim3& extents);

/// "'blur' (line 12)"
std::string describe(const format::Node& node);
/// `file:line:column: severity: message`, the source line and a caret.
std::string diagnostic(const Site& site, const char* severity, const std::string& message);

/// What the device's `printf` writes. The arguments are packed as its `vprintf` takes them.
std::string format_print(const char* format, const std::byte* arguments, int& argument_count);

}  // namespace cgc::cpu
