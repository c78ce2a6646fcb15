// An *accessor* is a short method that reaches an element through its class's pointer:
//
//     __device__ float& operator()(int x, int y) const { return data[y * pitch + x]; }
//
// Like a helper it has a copy, beside it in the class, so that its subscripts are sites.
#pragma once

#include <clang/AST/DeclCXX.h>

#include "compiler/kernels/import/session.hpp"

namespace cgc::kernels {

std::optional<Function> describe_accessor(const Session& session, const clang::CXXMethodDecl& method);

/// If a call or a subscript certainly goes to an accessor, marks its opening bracket and gives true.
bool mark_accessor_call(std::vector<Token>& tokens, const Session& session, const clang::Expr& call);

}  // namespace cgc::kernels
