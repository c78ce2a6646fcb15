#include "compiler/kernels/host_code/initialisers.hpp"

#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/ExprCXX.h>

#include "compiler/kernels/import/spaces.hpp"

namespace cgc::kernels {
namespace {

/// Finds the user's mutable globals that some code names, in all the functions that it may call by name.
class GlobalFinder : public clang::DynamicRecursiveASTVisitor {
public:
    explicit GlobalFinder(const Session& session) : session_(session) { ShouldVisitImplicitCode = true; }

    std::set<const clang::Decl*> found;

    bool VisitDeclRefExpr(clang::DeclRefExpr* use) override { return follow(use->getDecl()); }
    bool VisitMemberExpr(clang::MemberExpr* use) override { return follow(use->getMemberDecl()); }
    bool VisitCXXConstructExpr(clang::CXXConstructExpr* use) override { return follow(use->getConstructor()); }

private:
    bool follow(clang::ValueDecl* declaration) {
        if (!seen_.insert(declaration).second) return true;
        if (auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration))
            return TraverseDecl(function->getDefinition());
        const auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration);
        if (variable && variable->hasGlobalStorage() && !variable->getType().isConstant(session_.context()) &&
            !is_device_variable(*variable) && !session_.is_library(variable->getLocation()))
            found.insert(variable->getCanonicalDecl());
        return true;
    }

    const Session& session_;
    std::set<const clang::Decl*> seen_;
};

}  // namespace

void Initialisers::add(const std::vector<clang::Decl*>& declarations, const Session& session) {
    session_ = &session;
    for (clang::Decl* declaration : declarations) {
        if (session.is_library(declaration->getLocation()) || declaration->isTemplated()) continue;
        if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl, clang::CXXRecordDecl>(declaration)) {
            const auto members = llvm::cast<clang::DeclContext>(declaration)->decls();
            add({members.begin(), members.end()}, session);
        }
        auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration);
        if (variable && variable->hasInit() && !is_device_variable(*variable) && !variable->hasConstantInitialization())
            unexamined_.push_back(variable);
    }
}

const std::vector<clang::VarDecl*>& Initialisers::ordered() {
    // Only now do the functions that they call all have bodies.
    for (clang::VarDecl* variable : std::exchange(unexamined_, {})) {
        GlobalFinder finder(*session_);
        finder.TraverseStmt(variable->getInit());
        finder.found.erase(variable->getCanonicalDecl());
        if (finder.found.empty()) continue;
        ordered_.push_back(variable);
        used_.merge(finder.found);
    }
    return ordered_;
}

}  // namespace cgc::kernels
