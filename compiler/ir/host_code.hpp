// How the passes tell what host code has left in a graph.
#pragma once

#include "compiler/ir/graph.hpp"

namespace cgc::ir {

/// The host's memory exists only at compile time. Its addresses are constants that start with this byte, as no real
/// pointer does, and few doubles and hashes.
inline constexpr uint64_t host_address_tag = uint64_t{0x7b} << 56, host_address_mask = uint64_t{0xff} << 56;

/// An *allocation* is a temporary that host code has asked for, and may expect to hold zeros.
inline bool is_allocation(const Buffer& buffer) {
    return buffer.kind == BufferKind::temporary && buffer.allocated_bytes;
}

}  // namespace cgc::ir
