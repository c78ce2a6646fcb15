#include "compiler/kernels/host_code/entries.hpp"

#include <clang/AST/ASTContext.h>
#include <clang/AST/ExprCXX.h>

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;

clang::Expr* converted(const clang::ASTContext& context, clang::Expr* value, clang::QualType type,
                       clang::CastKind kind) {
    return clang::ImplicitCastExpr::Create(context, type, kind, value, nullptr, clang::VK_PRValue, {});
}

void check_argument(clang::ASTContext& context, clang::Stmt* argument) {
    auto* cast = llvm::dyn_cast_or_null<clang::ImplicitCastExpr>(argument);
    if (!cast || cast->getCastKind() != clang::CK_IntegralCast) return;
    const unsigned bits = context.getIntWidth(cast->getType());
    if (bits >= 64 || context.getIntWidth(cast->getSubExpr()->getType()) != 64) return;

    const clang::SourceLocation place = cast->getExprLoc();
    const bool is_unsigned = cast->getType()->isUnsignedIntegerType();
    const auto number = [&](const llvm::APSInt& value) {
        return clang::IntegerLiteral::Create(context, value.extend(64), context.LongTy, place);
    };
    auto* function =
        context.getTranslationUnitDecl()->lookup(&context.Idents.get("cgc_fitted")).find_first<clang::FunctionDecl>();
    clang::Expr* name =
        clang::DeclRefExpr::Create(context, {}, {}, function, false, place, function->getType(), clang::VK_LValue);
    cast->setSubExpr(clang::CallExpr::Create(
        context,
        converted(context, name, context.getPointerType(function->getType()), clang::CK_FunctionToPointerDecay),
        {converted(context, cast->getSubExpr(), context.LongTy, clang::CK_IntegralCast),
         number(llvm::APSInt::getMinValue(bits, is_unsigned)), number(llvm::APSInt::getMaxValue(bits, is_unsigned))},
        context.LongTy, clang::VK_PRValue, place, {}));
}

void check_arguments(clang::ASTContext& context, clang::Stmt* code) {
    if (!code || llvm::isa<clang::ConstantExpr>(code)) return;
    for (clang::Stmt* part : code->children()) {
        check_arguments(context, part);
        if (llvm::isa<clang::CallExpr, clang::CXXConstructExpr, clang::InitListExpr>(code))
            check_argument(context, part);
    }
}

}  // namespace

void check_declarations(const clang::FunctionDecl& entry, SourceRange where) {
    llvm::SmallVector<clang::DeclarationName> graphs_own;
    for (const clang::ParmVarDecl* parameter : entry.parameters()) graphs_own.push_back(parameter->getDeclName());
    const auto variable_of = [](const clang::Stmt* statement) {
        const auto* declared = llvm::dyn_cast_or_null<clang::DeclStmt>(statement);
        return declared ? dyn_cast<clang::VarDecl>(*declared->decl_begin()) : nullptr;
    };
    for (const clang::Stmt* block : entry.getBody()->children()) {
        if (const clang::VarDecl* constant = variable_of(block)) graphs_own.push_back(constant->getDeclName());
        if (!llvm::isa<clang::CompoundStmt>(block)) continue;
        for (const clang::Stmt* statement : block->children()) {
            const clang::VarDecl* variable = variable_of(statement);
            if (variable &&
                (llvm::is_contained(graphs_own, variable->getDeclName()) ||
                 entry.getTranslationUnitDecl()->lookup(variable->getDeclName()).find_first<clang::VarDecl>()))
                reject(where, "a macro can't declare a graph's variable, as this one does '" +
                                  variable->getNameAsString() + "'");
        }
    }
}

void check_narrowing(clang::FunctionDecl& entry) { check_arguments(entry.getASTContext(), entry.getBody()); }

}  // namespace cgc::kernels
