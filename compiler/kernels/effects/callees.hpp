// Calls that are left once everything has been inlined: through pointers, and of recursive functions.
#pragma once

#include "compiler/kernels/effects/opaque_code.hpp"

namespace llvm {
class Function;
}

namespace cgc::kernels {

/// Whether the function calls through a pointer, or calls a function that could be inlined.
bool has_calls_left(const llvm::Function& caller);

/// Makes each such call a choice among direct ones, and inlines those. False if nothing changed.
bool inline_known_callees(llvm::Function& caller);

/// Whether it recurses or chooses what to call, so that wrong data could make it run for ever or call nothing.
bool has_hidden_control_flow(const llvm::Function& caller);

/// Unknown, unless it only computes, and reads or writes through its own pointer parameters.
OpaqueEffects effects_of_recursion(const llvm::Function& callee);

}  // namespace cgc::kernels
