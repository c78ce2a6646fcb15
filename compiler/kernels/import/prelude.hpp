#pragma once

#include <string_view>

namespace cgc::kernels {

/// What Clang reads after CUDA's own headers and before any other code: the names that need no include, and the
/// intrinsics that NVRTC has and Clang lacks.
std::string_view prelude();

}  // namespace cgc::kernels
