#pragma once

#include "compiler/kernels/import/slice.hpp"

namespace cgc::kernels {

/// A slice's declarations inside their namespaces, with `#line` marks.
std::string print(const Slice& slice, const Outline& outline);

}  // namespace cgc::kernels
