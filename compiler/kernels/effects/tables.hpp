#pragma once

#include <llvm/IR/GlobalVariable.h>
#include <llvm/IR/Instructions.h>

#include "compiler/kernels/effects/summary.hpp"

namespace cgc::kernels {

/// A variable that the graph doesn't name, as integers of `bits`. It has no entries unless it is small and fixed.
Table read_table(const llvm::GlobalVariable& variable, unsigned bits);

/// The constant that a local array is a copy of, if nothing else writes to it. Else null.
const llvm::GlobalVariable* initialiser_of(const llvm::AllocaInst& local);

}  // namespace cgc::kernels
