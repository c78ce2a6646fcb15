// Where a graph's text, compiled as the body of an entry, is to differ from plain C++.
#pragma once

#include "compiler/support/diagnostics.hpp"

namespace clang {
class FunctionDecl;
}

namespace cgc::kernels {

/// What a macro declares ends with the statement. Rejects that if it would uncover another meaning of the name.
void check_declarations(const clang::FunctionDecl& entry, SourceRange where);

/// Passes each 64-bit argument of a narrower parameter through `cgc_fitted`, as a size that is given to an `int`.
void check_narrowing(clang::FunctionDecl& entry);

}  // namespace cgc::kernels
