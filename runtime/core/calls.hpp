// Turns a node's arguments into bytes, and calls externs with them. Both devices use it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/core/device.hpp"

namespace cgc::core {

/// The arguments of a kernel or an extern.
class PackedArguments {
public:
    PackedArguments() = default;
    explicit PackedArguments(const std::vector<format::Argument>& arguments);
    PackedArguments(PackedArguments&&) = default;
    PackedArguments& operator=(PackedArguments&&) = default;

    /// Writes every field. Allocates nothing.
    void fill(const format::Variant& variant, std::span<const uint64_t> values);
    /// One for each argument, as `cuLaunchKernel` takes them.
    void** pointers() { return pointers_.data(); }

private:
    const std::vector<format::Argument>* arguments_ = nullptr;
    std::vector<std::max_align_t> storage_;
    std::vector<void*> pointers_;
};

/// Throws Error if `call_extern` can't pass the extern's parameters.
void check_callable(const format::Extern& declared);

/// Calls `function(stream, user, arguments…)`. Throws Error, naming the extern, unless it returns 0.
void call_extern(const format::Extern& declared, const ProvidedExtern& provided, void* stream, void* const* arguments);

}  // namespace cgc::core
