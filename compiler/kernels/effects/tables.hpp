#pragma once

#include <llvm/IR/GlobalVariable.h>

#include "compiler/kernels/effects/summary.hpp"

namespace cgc::kernels {

/// A variable that the graph doesn't name, as integers of `bits`. It has no entries unless it is small and fixed.
Table read_table(const llvm::GlobalVariable& variable, unsigned bits);

}  // namespace cgc::kernels
