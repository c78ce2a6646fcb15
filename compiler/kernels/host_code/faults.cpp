#include "compiler/kernels/host_code/faults.hpp"

#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/Sema/Sema.h>

#include "compiler/kernels/import/spaces.hpp"

#define STATEMENT_ERROR "_ZN5clang4Sema18ActOnExprStmtErrorEv"

namespace cgc::kernels {

clang::StmtResult clang_statement_error(clang::Sema*) __asm__("__real_" STATEMENT_ERROR);
clang::StmtResult statement_error(clang::Sema*) __asm__("__wrap_" STATEMENT_ERROR);

/// Clang drops a statement that uses an invalid declaration, and says nothing. This leaves a mark in its place.
clang::StmtResult statement_error(clang::Sema* sema) {
    const clang::StmtResult dropped = clang_statement_error(sema);
    if (sema->getLangOpts().CUDAIsDevice) return dropped;
    return clang::RecoveryExpr::Create(sema->Context, sema->Context.VoidTy, {}, {}, {});
}

class Faults::Finder : public clang::DynamicRecursiveASTVisitor {
public:
    explicit Finder(const Faults& faults) : faults_(faults) { ShouldVisitImplicitCode = true; }

    std::vector<Diagnostic> errors;
    bool is_faulty = false;

    bool VisitExpr(clang::Expr* expression) override {
        is_faulty |= expression->containsErrors();
        return look_at(expression->getType());
    }
    bool VisitValueDecl(clang::ValueDecl* declaration) override {
        is_faulty |= declaration->isInvalidDecl();
        return look_at(declaration->getType());
    }
    bool VisitDeclRefExpr(clang::DeclRefExpr* use) override { return look_at(use->getDecl()); }
    bool VisitMemberExpr(clang::MemberExpr* use) override { return look_at(use->getMemberDecl()); }
    bool VisitTypedefType(clang::TypedefType* type) override { return look_at(type->getDecl()); }

private:
    bool look_at(clang::QualType type) {
        for (; !type.isNull(); type = type->getPointeeType()) {
            if (const auto* alias = type->getAs<clang::TypedefType>()) look_at(alias->getDecl());
            if (const clang::TagDecl* tag = type->getBaseElementTypeUnsafe()->getAsTagDecl()) look_at(tag);
        }
        return errors.empty();
    }

    bool look_at(const clang::NamedDecl* declaration) {
        if (!seen_.insert(declaration).second) return true;
        is_faulty |= declaration->isInvalidDecl();
        // The errors in a body matter only once it is called.
        const bool has_bodies = llvm::isa<clang::FunctionDecl, clang::RecordDecl>(declaration);
        if (declaration->isInvalidDecl() || !has_bodies)
            llvm::append_range(errors, faults_.errors_within(*declaration));
        return errors.empty();
    }

    const Faults& faults_;
    llvm::SmallPtrSet<const clang::Decl*, 16> seen_;
};

void Faults::add(const Parsed& parsed) {
    for (const Problem& problem : parsed.problems) by_token_.emplace(problem.token, problem.diagnostic);
    if (by_token_.empty()) return;
    for (clang::FunctionDecl* function : parsed.inline_functions) {
        if (function->isDependentContext() || is_device_function(*function) ||
            !function->doesThisDeclarationHaveABody())
            continue;
        std::vector<Diagnostic> errors = errors_of(*function);
        if (errors.empty()) continue;
        removed_[function->getCanonicalDecl()] = std::move(errors);
        function->setBody(nullptr);
    }
}

void Faults::check(clang::Decl& definition) const {
    if (by_token_.empty()) return;
    const auto removed = removed_.find(definition.getCanonicalDecl());
    std::vector<Diagnostic> errors = removed != removed_.end() ? removed->second : errors_of(definition);
    if (!errors.empty()) throw Rejection{std::move(errors)};
}

std::vector<Diagnostic> Faults::errors_of(clang::Decl& definition) const {
    if (std::vector<Diagnostic> errors = errors_within(definition); !errors.empty()) return errors;
    Finder finder(*this);
    finder.TraverseDecl(&definition);
    if (!finder.errors.empty() || !finder.is_faulty) return std::move(finder.errors);
    const Diagnostic& first = by_token_.begin()->second;
    return {{session_.range_of(definition.getLocation()),
             "'" + llvm::cast<clang::NamedDecl>(definition).getNameAsString() + "' uses code that has an error",
             {{first.range, "the first error in the host code is: " + first.message}}}};
}

std::vector<Diagnostic> Faults::errors_within(const clang::Decl& declaration) const {
    std::vector<Diagnostic> errors;
    const std::optional<size_t> first = session_.token_at(declaration.getBeginLoc());
    if (!first) return errors;
    const size_t last = std::max(*first, session_.token_at(declaration.getEndLoc()).value_or(*first));
    for (auto error = by_token_.lower_bound(*first); error != by_token_.upper_bound(last); ++error)
        errors.push_back(error->second);
    return errors;
}

}  // namespace cgc::kernels
