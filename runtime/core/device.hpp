// What a Graph needs from the GPU or from the CPU device. Graph itself holds the arguments, checks them and
// evaluates the launch-time expressions; a device only owns memory and runs nodes.
#pragma once

#include <cgc/runtime.hpp>
#include <cstdint>
#include <span>

#include "runtime/format/image.hpp"
#include "runtime/format/texture.hpp"

namespace cgc::core {

struct ProvidedExtern {
    void (*function)() = nullptr;
    void* user = nullptr;

    bool operator==(const ProvidedExtern&) const = default;
};

struct BoundArray {
    uint64_t address = 0;
    uint64_t bytes = 0;  ///< At the bounded sizes' present values.
};

/// The state of one launch.
struct LaunchValues {
    /// The bits of each of the variant's expressions.
    std::span<const uint64_t> values;
    /// The expressions whose values have changed since the last launch.
    std::span<const format::ExprIndex> changed;
    std::span<const ProvidedExtern> externs;
    /// By parameter; zeros for sizes and scalars.
    std::span<const BoundArray> arrays;
};

/// One variant of an image, with its memory, on one device.
class Instance {
public:
    virtual ~Instance() = default;

    virtual const format::Variant& variant() const = 0;
    /// Of any buffer but an argument.
    virtual uint64_t address(const format::Buffer& buffer) const = 0;
    /// The handle that an `Op::texture` has from now on. The texture isn't empty.
    virtual uint64_t texture(format::ExprIndex expression, const format::Texture& texture) = 0;
    virtual void launch(const LaunchValues& values, void* stream) = 0;
    virtual void reset_state() = 0;

    // The defaults suit a device that has no CUDA graph, and whose launches finish before they return.
    virtual void synchronize() {}
    virtual void launch_stepwise(const LaunchValues& values, void* stream, const StepHook& /*hook*/) {
        launch(values, stream);
    }
    /// Brings the CUDA graph up to date without launching it.
    virtual void prepare(const LaunchValues& /*values*/) {}
    /// Adds what only the device knows to the node `info.index`.
    virtual void describe(NodeInfo& /*info*/) const {}
    virtual CUgraph_st* raw() { return nullptr; }
    virtual CUgraphExec_st* raw_executable() const { return nullptr; }
};

/// What is behind a Device. The defaults suit one whose memory is the host's.
class Backend {
public:
    virtual ~Backend() = default;

    virtual const DeviceInfo& info() const = 0;
    /// The image and the backend outlive the instance.
    virtual std::unique_ptr<Instance> instantiate(const format::Image& image) = 0;

    /// Zeroed, aligned to 256 bytes, and not null even for no bytes.
    virtual void* allocate(size_t bytes, Memory::Place place);
    virtual void release(void* data, Memory::Place place) noexcept;
    virtual void copy(void* to, const void* from, size_t bytes);
    /// Why the memory can't be bound to an array that belongs in `place`, or null.
    virtual const char* refuse_memory(const void* /*data*/, size_t /*bytes*/, Memory::Place /*place*/) {
        return nullptr;
    }
    /// What the address of a texture must be a multiple of.
    virtual uint32_t texture_alignment() const { return 1; }
    virtual void synchronize(Stream /*stream*/) {}
    virtual double time(const std::function<void()>& enqueue, Stream stream);
};

}  // namespace cgc::core
