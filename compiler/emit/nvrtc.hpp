#pragma once

#include "compiler/support/sources.hpp"
#include "runtime/format/compilation.hpp"

namespace cgc::emit {

/// Gives each module its cubin or PTX, and each symbol its name there. NVRTC's errors throw Rejection.
void compile_modules(format::Variant& variant, const format::Request& request, Sources& sources);

}  // namespace cgc::emit
