#pragma once

namespace llvm {
class Function;
}

namespace cgc::kernels {

/// Gives Clang's unoptimised IR the form that the evaluator follows: no exception handlers, variables in registers,
/// LCSSA, and a loop's test at the end of its trip, where a graph's is.
///
///     while (test) body;    ->    if (test) do body; while (test);
void normalise(llvm::Function& function);

}  // namespace cgc::kernels
