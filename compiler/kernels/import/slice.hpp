// The text of the declarations that some kernels need, with the copies that their wrappers call.
#pragma once

#include "compiler/kernels/import/library.hpp"
#include "compiler/kernels/import/references.hpp"
#include "compiler/kernels/unit.hpp"

namespace cgc::kernels {

struct Roots {
    Names kernels;  ///< `Function::qualified_name`s
    Names bodies;
    std::vector<Use> used;     ///< The kernels of both kinds, and variables.
    std::vector<Use> spelled;  ///< What the text after the slice names.
    bool drop_restrict = false;
    Unrolling unrolling;
    std::set<Line> picked_loops;
    std::set<Line> lockstep_loops;
};

/// As much of a chunk as is needed, or its copy.
struct Piece {
    const Chunk* chunk = nullptr;
    std::vector<Token> tokens;
};

struct Slice {
    std::vector<Piece> pieces;  ///< In source order.
    Names names;                ///< Every identifier in them.
    LibraryNeeds library;
};

/// Throws Rejection if a needed declaration has an error, or uses what device code can't have.
Slice slice(const Outline& outline, const Session& session, const Roots& roots);

/// Clang's errors in the declarations of these names, and in those that they need. It goes by name, since it is for
/// text that Clang couldn't make sense of.
std::vector<Diagnostic> errors_behind(const std::vector<Token>& names, const Outline& outline, const Session& session);

}  // namespace cgc::kernels
