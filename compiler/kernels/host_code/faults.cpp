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

namespace {

/// Finds the places of the names and the `return`s in a tree.
class WordFinder : public clang::DynamicRecursiveASTVisitor {
public:
    llvm::DenseSet<clang::SourceLocation> found;

    bool VisitNamedDecl(clang::NamedDecl* declaration) override { return add(declaration->getLocation()); }
    bool VisitExpr(clang::Expr* expression) override { return add(expression->getExprLoc()); }
    bool VisitReturnStmt(clang::ReturnStmt* statement) override { return add(statement->getReturnLoc()); }
    bool VisitTypeLoc(clang::TypeLoc type) override { return add(type.getBeginLoc()) && add(type.getEndLoc()); }
    bool VisitCXXDependentScopeMemberExpr(clang::CXXDependentScopeMemberExpr* use) override {
        return add(use->getMemberLoc());
    }
    bool VisitOverloadExpr(clang::OverloadExpr* use) override { return add(use->getNameLoc()); }
    bool TraverseConstructorInitializer(clang::CXXCtorInitializer* initialiser) override {
        return add(initialiser->getMemberLocation()) &&
               clang::DynamicRecursiveASTVisitor::TraverseConstructorInitializer(initialiser);
    }

private:
    bool add(clang::SourceLocation place) { return found.insert(place), true; }
};

}  // namespace

class Faults::Finder : public clang::DynamicRecursiveASTVisitor {
public:
    Finder(const Faults& faults, const clang::Decl& user)
        : faults_(faults), user_(faults.session_.token_at(user.getLocation())) {
        ShouldVisitImplicitCode = true;
    }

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
        if (const Diagnostic* error = faults_.redefinitions_.find(*declaration, user_)) errors.push_back(*error);
        // The errors in a body matter only once it is called.
        const bool has_bodies = llvm::isa<clang::FunctionDecl, clang::RecordDecl>(declaration);
        if (declaration->isInvalidDecl() || !has_bodies)
            llvm::append_range(errors, faults_.errors_within(*declaration));
        return errors.empty();
    }

    const Faults& faults_;
    const std::optional<size_t> user_;
    llvm::SmallPtrSet<const clang::Decl*, 16> seen_;
};

void Faults::note_invalid(const clang::Decl& declaration) {
    if (session_.is_library(declaration.getLocation())) return;
    const auto* generic = llvm::dyn_cast<clang::TemplateDecl>(&declaration);
    if (generic && generic->getTemplatedDecl()) note_invalid(*generic->getTemplatedDecl());
    const auto* value = llvm::dyn_cast<clang::ValueDecl>(&declaration);
    if (value && value->isInvalidDecl() && value->getIdentifier()) invalid_.emplace(value->getName(), value);
    if (!llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl, clang::TagDecl>(declaration)) return;
    for (const clang::Decl* member : llvm::cast<clang::DeclContext>(declaration).decls()) note_invalid(*member);
}

void Faults::add(const Parsed& parsed) {
    for (const Problem& problem : parsed.problems) by_token_.emplace(problem.token, problem.diagnostic);
    if (by_token_.empty()) return;
    redefinitions_.add(parsed);
    for (const clang::Decl* declaration : parsed.declarations) note_invalid(*declaration);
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

void Faults::check(clang::Decl& definition, const std::string& text) const {
    if (by_token_.empty()) return;
    const auto removed = removed_.find(definition.getCanonicalDecl());
    std::vector<Diagnostic> errors = removed != removed_.end() ? removed->second : errors_of(definition, text);
    if (!errors.empty()) throw Rejection{std::move(errors)};
}

/// Clang drops a `return` or an initialiser that names an invalid declaration, and says nothing.
std::vector<std::string> Faults::dropped_words(clang::Decl& definition) const {
    const auto* function = llvm::dyn_cast<clang::FunctionDecl>(&definition);
    clang::Decl* pattern = function ? function->getTemplateInstantiationPattern() : nullptr;
    clang::Decl& written = pattern ? *pattern : definition;
    const std::optional<size_t> first = session_.token_at(written.getLocation());
    std::optional<size_t> last = session_.token_at(written.getEndLoc());
    if (!first || !last || written.isImplicit()) return {};
    // A variable's range has lost its initialiser too.
    if (const auto* variable = llvm::dyn_cast<clang::VarDecl>(&written); variable && !variable->hasInit()) {
        while (*last + 1 < tokens_.size() && !llvm::is_contained({";", ","}, tokens_[*last].text)) ++*last;
    }
    WordFinder finder;
    finder.TraverseDecl(&written);
    std::set<std::optional<size_t>> kept;
    for (const clang::SourceLocation place : finder.found) kept.insert(session_.token_at(place));
    std::vector<std::string> words;
    for (size_t at = *first + 1; at <= *last; ++at) {
        const std::string& word = tokens_[at].text;
        if ((word == "return" || invalid_.contains(word)) && !kept.contains(at)) words.push_back(word);
    }
    return words;
}

std::vector<Diagnostic> Faults::errors_of(clang::Decl& definition, const std::string& text) const {
    if (std::vector<Diagnostic> errors = errors_within(definition); !errors.empty()) return errors;
    Finder finder(*this, definition);
    finder.TraverseDecl(&definition);
    std::vector<std::string> suspects = dropped_words(definition);
    if (!finder.errors.empty() || (!finder.is_faulty && suspects.empty())) return std::move(finder.errors);
    for (const Token& word : split_words(text)) suspects.push_back(word.text);
    for (const std::string& word : suspects) {
        for (const auto& [name, invalid] : llvm::make_range(invalid_.equal_range(word))) {
            if (std::vector<Diagnostic> errors = errors_within(*invalid); !errors.empty()) return errors;
        }
    }
    const Diagnostic& first = by_token_.begin()->second;
    const std::string name = "'" + llvm::cast<clang::NamedDecl>(definition).getNameAsString() + "'";
    return {{session_.range_of(definition.getLocation()),
             (text.empty() ? name : "this") + " uses code that has an error",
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
