// The contract between the CPU device and compiler/host, which turns a module's CUDA C++ into code for this
// machine. The code runs one thread at a time, and calls a Machine for whatever involves other threads.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/format/image.hpp"

namespace cgc::cpu {

using Dim3 = std::array<uint32_t, 3>;

/// The first entries of `BlockRegisters::shared_variables`. The module's own variables follow.
enum SharedSlot : uint32_t { reserved_slot, dynamic_slot, first_static_slot };

struct BlockRegisters {
    Dim3 index{};
    Dim3 size{};
    Dim3 grid{};
    Dim3 cluster_size{};
    uint32_t dynamic_shared_bytes = 0;
    std::array<uint32_t, 2> workspace{};  ///< The address of a cooperative launch's barrier: high half, low half.
    std::byte* shared = nullptr;          ///< The start of the block's shared memory.
    std::byte* const* shared_variables = nullptr;
};

/// What the running thread's special registers are worked out from.
struct Registers {
    Dim3 thread{};
    uint32_t rank = 0;  ///< Within the block.
    const BlockRegisters* block = nullptr;
    uint32_t carry = 0;
};

/// Into `HostCode::sites`. Within a function, later code has higher numbers.
using SiteIndex = uint32_t;

enum class BarrierOp : uint8_t { sync, arrive, count, all, any };
enum class WarpOp : uint8_t {
    sync,
    active_mask,
    shuffle,
    ballot,
    match,
    add,
    min,
    max,
    unsigned_min,
    unsigned_max,
    bit_and,
    bit_or,
    bit_xor,
};
enum class Space : uint8_t { global, shared, local, constant };
enum AccessFlags : uint8_t {
    reading = 1,
    writing = 2,
    atomically = 4,
    releasing = 8,
    sampled = 16,      ///< Through a texture.
    speculative = 32,  ///< A tile's load, of cells that the program may never read.
};

class Machine {
public:
    virtual ~Machine() = default;

    /// `threads` is 0 for the whole block. All threads must reach an `aligned` barrier by the same instruction.
    virtual uint32_t barrier(SiteIndex site, BarrierOp op, uint32_t id, uint32_t threads, bool predicate,
                             bool aligned) = 0;
    virtual void cluster_barrier(SiteIndex site, bool wait) = 0;
    virtual uint32_t warp(SiteIndex site, WarpOp op, uint32_t mask, uint64_t value, uint32_t source_lane) = 0;
    /// Follows each volatile or atomic access by which a thread may be waiting for another.
    virtual void poll(SiteIndex site, uint64_t address, uint64_t value) = 0;
    virtual Space space_of(SiteIndex site, uint64_t address) = 0;
    /// The same place in the shared memory of another block of the cluster.
    virtual uint64_t map_shared(SiteIndex site, uint64_t address, uint32_t block_rank) = 0;
    virtual uint64_t clock(SiteIndex site) = 0;
    virtual int print(SiteIndex site, const char* format, const std::byte* arguments) = 0;
    virtual uint64_t allocate(SiteIndex site, uint64_t bytes) = 0;
    virtual void release(SiteIndex site, uint64_t address) = 0;
    /// Stores four 32-bit channels. With one dimension `x` is an int; with two, `x` and `y` are floats.
    virtual void sample(SiteIndex site, uint64_t handle, uint32_t dimensions, uint32_t x, uint32_t y,
                        std::byte* result) = 0;
    virtual void set_condition(SiteIndex site, uint64_t handle, uint32_t value) = 0;
    /// Ends the launch with the error `what` + `detail`.
    virtual void fail(SiteIndex site, const char* what, const char* detail) = 0;

    // Only checked code calls these.
    /// Comes before an access. `origin` is the pointer that the address was worked out from, and `value` points at
    /// what a plain store will write; either may be null.
    virtual void access(SiteIndex site, uint64_t address, uint64_t bytes, uint32_t alignment, uint32_t flags,
                        uint64_t origin, const std::byte* value) = 0;
    virtual void local_access(SiteIndex site, int64_t offset, uint64_t bytes, uint64_t extent, uint32_t flags) = 0;
    virtual void fence(SiteIndex site) = 0;
    virtual void assume(SiteIndex site, bool condition) = 0;
    /// Comes before two words, which may be addresses, are compared or subtracted.
    virtual void compare(SiteIndex site, uint64_t left, uint64_t right) = 0;

    // A graph that was compiled with `Request::checked` states the optimiser's assumptions with these.
    virtual void expect(SiteIndex site, bool condition, const char* assumption) = 0;
    virtual void expect_aligned(SiteIndex site, uint64_t address, uint32_t alignment) = 0;
    /// While this kernel runs, the buffer that starts here is reached only through a `__restrict__` parameter.
    virtual void expect_restricted(SiteIndex site, uint64_t address) = 0;
    /// The thread is about to exit because the rest of the kernel has smaller blocks, so no barrier misses it.
    virtual void expect_spare(SiteIndex site) = 0;

    Registers registers;
};

/// A place in the user's source. The line is 0 if it isn't known.
struct Site {
    std::string file;
    uint32_t line = 0;
    uint32_t column = 0;
};

struct Variable {
    std::string name;
    uint64_t bytes = 0;
    uint32_t alignment = 1;
    uint32_t element_size = 1;
    uint64_t address = 0;  ///< Not of a shared variable.
    bool constant = false;
};

struct HostKernel {
    /// Runs the thread that `Machine::registers` describes.
    void (*run)(void* const* arguments) = nullptr;
    std::vector<uint64_t> parameter_bytes;
    std::vector<uint32_t> shared_slots;  ///< Of the static shared variables that it may use.
    Dim3 cluster_size{};                 ///< Zeros unless the kernel declares one.
};

/// One module, loaded, with its own copy of the module's variables.
struct HostCode {
    /// By `Variant::kernels` and `Variant::variables`. The entries of other modules are empty.
    std::vector<HostKernel> kernels;
    std::vector<uint64_t> variable_addresses;
    std::vector<Variable> globals;  ///< All the module's data, string literals and tables too.
    std::vector<Variable> shared;   ///< By slot.
    std::vector<Site> sites;
    std::shared_ptr<void> memory;
};

struct HostOptions {
    bool checked = false;
    bool optimise = false;  ///< Take longer to compile, and run faster.
};

/// Defined in the compiler's library. Thread-safe. The machine must outlive the code.
HostCode compile_for_host(const format::Image& image, const format::Variant& variant, uint32_t module,
                          const HostOptions& options, Machine& machine);

}  // namespace cgc::cpu
