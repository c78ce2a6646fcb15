// NVRTC takes seconds over headers such as cooperative_groups.h, and a tenth of that once they are precompiled. Only
// the process that precompiled them can use the result.
#pragma once

#include <memory>
#include <string_view>

#include "compiler/support/nvrtc_program.hpp"

namespace cgc {

/// What NVRTC can precompile: whole directives and conditionals, up to the first token or `#line`.
std::string_view leading_directives(std::string_view source);

/// Compiles a source with its headers precompiled: by an earlier call, or else now, for a later one. Null if the source
/// has no headers, or if anything fails. Thread-safe.
std::unique_ptr<NvrtcProgram> compile_with_kept_headers(const std::string& source, std::vector<std::string> options,
                                                        const std::vector<std::string>& addresses);

}  // namespace cgc
