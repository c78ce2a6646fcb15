// Clang's types and constants in the form that the rest of the compiler uses.
#pragma once

#include <clang/AST/PrettyPrinter.h>
#include <clang/AST/TypeBase.h>

#include "compiler/kernels/import/session.hpp"

namespace clang {
class Expr;
}
namespace llvm {
class APFloat;
}

namespace cgc::kernels {

/// Prints names in full, as code appended to a device source can use them.
clang::PrintingPolicy naming_policy(const Session& session);

/// `<float, 4>`, or nothing for a plain function.
std::string template_arguments(const clang::FunctionDecl& function, const clang::PrintingPolicy& policy);
/// Whether the name of a type with this argument would lose some of its digits.
bool is_printed_inexactly(const clang::TemplateArgument& argument);
/// A `float` or a `double`, as C++.
std::string exact_text_of(const llvm::APFloat& number);

/// Empty if the type, or one that it holds, has an error.
TypeRef convert_type(const Session& session, clang::QualType type);

/// Empty if the expression has no value at compile time.
std::optional<Constant> fold(const Session& session, const clang::Expr& expression);

}  // namespace cgc::kernels
