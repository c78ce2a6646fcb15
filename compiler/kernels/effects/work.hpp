#pragma once

#include <span>

#include "compiler/kernels/effects/term_builder.hpp"

namespace cgc::kernels {

/// Decides whether a kernel is traceable, and if so adds its Work and its writes' sources to the summary. `accesses`
/// are the instructions that make the summary's.
void describe_work(const llvm::Function& function, TermBuilder& terms,
                   std::span<const llvm::Instruction* const> accesses, Summary& summary);

}  // namespace cgc::kernels
