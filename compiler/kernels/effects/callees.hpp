// Calls through pointers, where the functions that they may lead to are known.
#pragma once

namespace llvm {
class Function;
}

namespace cgc::kernels {

/// Whether the function calls through a pointer, or calls a function that could be inlined.
bool has_calls_left(const llvm::Function& caller);

/// Makes each such call a choice among direct ones, and inlines those. False if nothing changed.
bool inline_known_callees(llvm::Function& caller);

}  // namespace cgc::kernels
