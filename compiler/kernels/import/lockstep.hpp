// A second copy of a kernel, in which one loop is handed to the caller as closures:
//
//     for (int k = 0; k < n; k++) sum += x[k];
//
//     { int k = 0; cgc_meet([&] { return k < n; }, [&] { sum += x[k]; k++; }); }
//
// A wrapper's `cgc_meet` starts the next thread's copy, and the last of them runs all their trips in one loop.
#pragma once

#include "compiler/kernels/import/outline.hpp"
#include "compiler/kernels/unit.hpp"

namespace clang {
class FunctionDecl;
}

namespace cgc::kernels {

class Session;

/// Adds a kernel's outermost `for` loops to `outline.lockstep_loops`, if closures can stand for them.
void find_lockstep_loops(Outline& outline, const Session& session, const clang::FunctionDecl& kernel);

/// Null unless the line's only loop is one of those, in a kernel that can have another copy under another name.
const LockstepLoop* lockstep_loop_at(const Outline& outline, const Line& line);

/// Changes the tokens of a copy of the chunk that holds the loop. None may have been added or removed.
void hand_over_loop(std::vector<Token>& copy, const Outline& outline, const Chunk& chunk, const LockstepLoop& loop);

}  // namespace cgc::kernels
