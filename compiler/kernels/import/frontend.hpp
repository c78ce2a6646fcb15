// Sets Clang up for one side of a CUDA compile.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/kernels/import/header_macros.hpp"
#include "compiler/kernels/import/prelude.hpp"

namespace clang {
class CompilerInstance;
class DiagnosticConsumer;
class FileEntryRef;
}  // namespace clang

namespace cgc::kernels {

/// How to precompile the prelude for a unit with these `-D` options.
HeaderMacros configure_headers(Side side, const Target& target, const std::vector<std::string>& definitions);

/// A compiler whose one input is `text`, after the prelude as precompiled with the `-D` options in `header_options`.
/// `diagnostics` must outlive it.
std::unique_ptr<clang::CompilerInstance> make_compiler(Side side, const Target& target,
                                                       const std::vector<std::string>& header_options,
                                                       const std::string& text,
                                                       const std::vector<std::string>& include_directories,
                                                       clang::DiagnosticConsumer& diagnostics);

/// What follows `#include` for a header of the toolkit, else empty.
std::string toolkit_header_name(const clang::CompilerInstance& compiler, clang::FileEntryRef file);

}  // namespace cgc::kernels
