// Pointers that a kernel keeps in memory of its own: in a local or shared array, or in an array inside a parameter.
#pragma once

#include <llvm/IR/Instructions.h>

#include "compiler/kernels/effects/summary.hpp"

namespace cgc::kernels {

/// The variables, parameters and other values that a pointer may be or point into.
llvm::SmallVector<const llvm::Value*> objects_of(const llvm::Value* pointer);

struct KeptPointers {
    llvm::SmallVector<const llvm::Value*> values;
    std::vector<ArgumentBytes> arguments;
};

/// All that a load of a pointer may give. Empty if something out of sight may have stored it.
/// With `is_handle` it follows texture objects instead.
std::optional<KeptPointers> kept_pointers(const llvm::LoadInst& load, bool is_handle = false);

}  // namespace cgc::kernels
