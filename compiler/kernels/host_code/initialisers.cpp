#include "compiler/kernels/host_code/initialisers.hpp"

#include <clang/AST/Attr.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/ExprCXX.h>

#include "compiler/kernels/import/spaces.hpp"

namespace cgc::kernels {
namespace {

/// Whether a constant may give access to memory that isn't. A container does only if its elements do.
bool may_lead_elsewhere(clang::QualType type) {
    const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl();
    if (!record || !record->hasDefinition()) return !type->isArithmeticType() && !type->isEnumeralType();
    if (record->isInStdNamespace()) {
        const auto* container = llvm::dyn_cast<clang::ClassTemplateSpecializationDecl>(record);
        return !container || !llvm::is_contained({"vector", "basic_string", "array"}, record->getName()) ||
               may_lead_elsewhere(container->getTemplateArgs()[0].getAsType());
    }
    return record->getNumBases() > 0 || llvm::any_of(record->fields(), [&](const clang::FieldDecl* field) {
               return field->isMutable() ||
                      may_lead_elsewhere(record->getASTContext().getBaseElementType(field->getType()));
           });
}

/// Finds the user's mutable globals that some code names, in all the functions that it may call by name.
class GlobalFinder : public clang::DynamicRecursiveASTVisitor {
public:
    explicit GlobalFinder(const Session& session) : session_(session) { ShouldVisitImplicitCode = true; }

    std::set<const clang::Decl*> found;

    bool VisitDeclRefExpr(clang::DeclRefExpr* use) override { return follow(use->getDecl()); }
    bool VisitMemberExpr(clang::MemberExpr* use) override { return follow(use->getMemberDecl()); }
    bool VisitCXXNewExpr(clang::CXXNewExpr* use) override { return follow(use->getOperatorNew()); }
    bool VisitCXXConstructExpr(clang::CXXConstructExpr* use) override {
        // Nothing need name these.
        for (clang::CXXMethodDecl* method : use->getConstructor()->getParent()->methods()) {
            if (method->isVirtual() || llvm::isa<clang::CXXDestructorDecl>(method)) follow(method);
        }
        return follow(use->getConstructor());
    }

private:
    bool follow(clang::ValueDecl* declaration) {
        if (!declaration || !seen_.insert(declaration).second) return true;
        if (auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration))
            return TraverseDecl(function->getDefinition());
        auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration);
        if (!variable || !variable->hasGlobalStorage() || is_device_variable(*variable) ||
            session_.is_library(variable->getLocation()))
            return true;
        const clang::QualType type = session_.context().getBaseElementType(variable->getType());
        if (type.isConstQualified() && !may_lead_elsewhere(type)) return true;
        // A constant may lead to memory that isn't.
        found.insert(variable->getCanonicalDecl());
        return !type.isConstQualified() && !type->isReferenceType()
                   ? true
                   : TraverseStmt(const_cast<clang::Expr*>(variable->getAnyInitializer()));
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
        if (declaration->hasAttr<clang::ConstructorAttr>() &&
            declaration->getAsFunction()->doesThisDeclarationHaveABody())
            unexamined_.push_back(declaration);
        auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration);
        if (variable && variable->hasInit() && !is_device_variable(*variable) && !variable->hasConstantInitialization())
            unexamined_.push_back(variable);
    }
}

const std::vector<clang::Decl*>& Initialisers::ordered() {
    // Only now do the functions that they call all have bodies.
    for (clang::Decl* declaration : std::exchange(unexamined_, {})) {
        GlobalFinder finder(*session_);
        finder.TraverseDecl(declaration);
        finder.found.erase(declaration->getCanonicalDecl());
        if (finder.found.empty() || llvm::is_contained(ordered_, declaration)) continue;
        ordered_.push_back(declaration);
        used_.merge(finder.found);
    }
    return ordered_;
}

}  // namespace cgc::kernels
