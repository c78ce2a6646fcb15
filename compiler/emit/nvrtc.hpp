#pragma once

#include "compiler/emit/compiled_modules.hpp"
#include "compiler/support/sources.hpp"
#include "runtime/format/compilation.hpp"

namespace cgc::emit {

/// Gives each module its cubin or PTX, and each symbol its name there. NVRTC's errors throw Rejection.
/// Returns how many kernels `earlier` modules had already, and adds the new modules to `compiled`, which will
/// lend none of the kernels at the positions `with_variables`.
size_t compile_modules(format::Variant& variant, const format::Request& request, Sources& sources,
                       const CompiledModules& earlier, CompiledModules& compiled,
                       const std::set<size_t>& with_variables);

}  // namespace cgc::emit
