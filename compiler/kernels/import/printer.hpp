#pragma once

#include "compiler/kernels/import/slice.hpp"

namespace cgc::kernels {

/// A slice as one text that both NVRTC and Clang compile, with the library declarations that it needs before it.
/// Throws Rejection if it uses a part of the standard library that devices don't have.
std::string print(const Slice& slice, const Outline& outline, const Session& session, Sources& sources);

}  // namespace cgc::kernels
