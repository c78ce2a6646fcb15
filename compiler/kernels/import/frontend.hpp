// Sets Clang up for a device-side CUDA compile.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/kernels/target.hpp"

namespace clang {
class CompilerInstance;
class DiagnosticConsumer;
}  // namespace clang

namespace cgc::kernels {

/// A compiler whose one input is `text`, after the precompiled prelude. `diagnostics` must outlive it.
std::unique_ptr<clang::CompilerInstance> make_compiler(const Target& target, const std::string& text,
                                                       const std::vector<std::string>& include_directories,
                                                       clang::DiagnosticConsumer& diagnostics);

}  // namespace cgc::kernels
