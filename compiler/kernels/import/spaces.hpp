// Whether a declaration belongs to the host or to the device.
#pragma once

#include <clang/AST/Attr.h>
#include <clang/AST/Decl.h>

namespace cgc::kernels {

/// Clang adds attributes of its own to constants and constexpr functions.
template <class Attribute>
bool has_written(const clang::Decl& declaration) {
    return llvm::any_of(declaration.specific_attrs<Attribute>(), [](auto* found) { return !found->isImplicit(); });
}

inline bool is_host_function(const clang::FunctionDecl& function) {
    return !function.hasAttr<clang::CUDADeviceAttr>() && !function.hasAttr<clang::CUDAGlobalAttr>() &&
           !function.isConstexpr() && !function.isDefaulted();
}

inline bool is_device_function(const clang::FunctionDecl& function) {
    return function.hasAttr<clang::CUDAGlobalAttr>() ||
           (function.hasAttr<clang::CUDADeviceAttr>() && !function.hasAttr<clang::CUDAHostAttr>() &&
            !function.isDefaulted());
}

inline bool is_device_variable(const clang::VarDecl& variable) {
    return has_written<clang::CUDADeviceAttr>(variable) || has_written<clang::CUDAConstantAttr>(variable);
}

/// Constants belong to both sides.
inline bool is_host_variable(const clang::VarDecl& variable) {
    return variable.isFileVarDecl() && !is_device_variable(variable) && !variable.hasAttr<clang::CUDASharedAttr>() &&
           !variable.getType().isConstant(variable.getASTContext());
}

/// A constant that the host computes at start-up has no value on the device.
inline bool is_computed_by_host(const clang::VarDecl& variable) {
    const clang::Expr* value = variable.getInit();
    return variable.isFileVarDecl() && !is_device_variable(variable) && !variable.hasAttr<clang::CUDASharedAttr>() &&
           value && !variable.isTemplated() && !value->isValueDependent() && !variable.isInvalidDecl() &&
           !variable.evaluateValue();
}

}  // namespace cgc::kernels
