// Simplifications that LLVM makes only along with others, which would rewrite the user's arithmetic.
#pragma once

namespace llvm {
class Function;
}

namespace cgc::kernels {

/// Takes each member of a struct that was returned by value straight from where it was put. False if nothing changed.
bool fold_members(llvm::Function& function);

/// Decides switches and tests for equality by bits that were packed far away, as a `thread_group`'s kind is. False if
/// nothing changed.
bool fold_tags(llvm::Function& function);

}  // namespace cgc::kernels
