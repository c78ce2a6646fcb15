// Clang's types and constants in the form that the rest of the compiler uses.
#pragma once

#include <clang/AST/PrettyPrinter.h>
#include <clang/AST/TypeBase.h>

#include "compiler/kernels/import/session.hpp"

namespace clang {
class Expr;
}

namespace cgc::kernels {

/// Prints names in full, as code appended to a device source can use them.
clang::PrintingPolicy naming_policy(const Session& session);

/// `<float, 4>`, or nothing for a plain function.
std::string template_arguments(const clang::FunctionDecl& function, const clang::PrintingPolicy& policy);

/// Empty if the type, or one that it holds, has an error.
TypeRef convert_type(const Session& session, clang::QualType type);

/// Empty if the expression has no value at compile time.
std::optional<Constant> fold(const Session& session, const clang::Expr& expression);

}  // namespace cgc::kernels
