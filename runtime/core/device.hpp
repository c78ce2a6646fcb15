// What a Graph needs from the GPU or from the CPU device. Graph itself holds the arguments, checks them and
// evaluates the launch-time expressions; a device only owns memory and runs nodes.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/format/image.hpp"

namespace cgc::core {

struct ProvidedExtern {
    void (*function)() = nullptr;
    void* user = nullptr;
};

/// The state of one launch.
struct LaunchValues {
    /// The bits of each of the variant's expressions.
    std::span<const uint64_t> values;
    /// Nonzero for each expression whose value differs from the last launch's. Empty if none does.
    std::span<const uint8_t> changed;
    std::span<const ProvidedExtern> externs;
};

/// One variant of an image, with its memory, on one device.
class Instance {
public:
    virtual ~Instance() = default;

    virtual const format::Variant& variant() const = 0;
    /// Of any buffer but an argument.
    virtual uint64_t address(const format::Buffer& buffer) const = 0;
    virtual void launch(const LaunchValues& values, void* stream) = 0;
    virtual void reset_state() = 0;
};

}  // namespace cgc::core
