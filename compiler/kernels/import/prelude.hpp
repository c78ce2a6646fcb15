#pragma once

#include <string>

namespace cgc::kernels {

/// CUDA code is compiled twice: with `__CUDA_ARCH__` for its kernels, and without for its host functions.
enum class Side { device, host };

/// What Clang reads after CUDA's own headers and before any other code: the names that need no include, and the
/// intrinsics that NVRTC has and Clang lacks.
std::string prelude(Side side);

}  // namespace cgc::kernels
