#include "compiler/kernels/import/copy_marks.hpp"

#include <clang/AST/Attr.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/ExprCXX.h>
#include <llvm/ADT/SmallPtrSet.h>

#include <span>
#include <utility>

#include "compiler/kernels/import/accessors.hpp"
#include "compiler/kernels/import/replacements.hpp"

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;
using llvm::isa;

class CopyMarker : public clang::DynamicRecursiveASTVisitor {
public:
    CopyMarker(Outline& outline, const Session& session, const clang::FunctionDecl* function)
        : tokens_(outline.tokens), site_count_(outline.site_count), session_(session), function_(function) {}

private:
    bool VisitVarDecl(clang::VarDecl* variable) override {
        if (isa<clang::ParmVarDecl>(variable) || variable->isStaticLocal()) seal(variable->getSourceRange());
        const std::optional<size_t> name = session_.token_at(variable->getLocation());
        if (name && variable->hasAttr<clang::CUDAGridConstantAttr>()) tokens_[*name].names_grid_constant = true;
        return true;
    }

    bool VisitCXXRecordDecl(clang::CXXRecordDecl* record) override {
        if (record->isLocalClass()) seal(record->getBraceRange());
        return true;
    }

    bool VisitLambdaExpr(clang::LambdaExpr* lambda) override {
        // A lambda that is returned would outlive the parameters that it refers to.
        const bool may_be_returned = function_ && function_->getDeclaredReturnType()->getContainedAutoType();
        if (lambda->getCaptureDefault() == clang::LCD_None || may_be_returned) seal(lambda->getSourceRange());
        return true;
    }

    bool VisitForStmt(clang::ForStmt* loop) override {
        const auto* start = llvm::dyn_cast_or_null<clang::DeclStmt>(loop->getInit());
        const auto* counter =
            start && start->isSingleDecl() ? dyn_cast<clang::VarDecl>(start->getSingleDecl()) : nullptr;
        const std::optional<size_t> first = session_.token_at(loop->getForLoc()),
                                    last = session_.token_at(loop->getRParenLoc());
        if (!function_ || !function_->hasAttr<clang::CUDAGlobalAttr>() || !counter || !first || !last ||
            !loop->getCond() || loop->getConditionVariable() || !counter->getType()->isIntegerType() ||
            counter->getType()->isEnumeralType() || counter->getType()->getContainedAutoType() ||
            counter->getInitStyle() != clang::VarDecl::CInit)
            return true;
        const std::span header(tokens_.begin() + *first, tokens_.begin() + *last);
        if (std::ranges::count(header, ";", &Token::text) != 2) return true;
        std::string step;
        for (auto token = header.rbegin(); token->text != ";"; ++token) step.insert(0, token->text);
        const std::string name = counter->getNameAsString();
        const auto assigns = std::ranges::find(header, "=", &Token::text);
        tokens_[*first].counts_by_one = assigns != header.end() && assigns[-1].text == name &&
                                        (step == name + "++" || step == "++" + name || step == name + "+=1");
        return true;
    }

    bool VisitCallExpr(clang::CallExpr* call) override {
        mark_accessor_call(tokens_, session_, *call);
        mark_hinted_access(*call);
        const auto is_free_function = [&](const clang::NamedDecl* found) {
            return isa<clang::FunctionDecl, clang::FunctionTemplateDecl>(found) &&
                   found->getDeclContext()->getRedeclContext()->isFileContext() && !found->isLocalExternDecl() &&
                   !session_.is_library(found->getLocation());
        };
        const clang::Expr* callee = call->getCallee()->IgnoreParenImpCasts();
        std::optional<size_t> name;
        if (const auto* reference = dyn_cast<clang::DeclRefExpr>(callee)) {
            if (is_free_function(reference->getFoundDecl())) name = session_.token_at(reference->getLocation());
        } else if (const auto* lookup = dyn_cast<clang::UnresolvedLookupExpr>(callee)) {
            if (lookup->getNumDecls() != 0 && llvm::all_of(lookup->decls(), is_free_function)) {
                name = session_.token_at(lookup->getNameLoc());
            }
        }
        const std::optional<size_t> close = session_.token_at(call->getRParenLoc());
        if (name && close && tokens_[*name].kind == Token::Kind::identifier && tokens_[*close].text == ")") {
            tokens_[*name].call = matching_bracket(tokens_, *close, *name);
        }
        return true;
    }

    /// Such as `__ldcs(p)`, unless the user has overloaded it.
    void mark_hinted_access(const clang::CallExpr& call) {
        const auto is_library = [&](const clang::NamedDecl* found) {
            return session_.is_library(found->getLocation());
        };
        const clang::Expr* callee = call.getCallee()->IgnoreImpCasts();
        const auto* reference = dyn_cast<clang::DeclRefExpr>(callee);
        const auto* lookup = dyn_cast<clang::UnresolvedLookupExpr>(callee);
        if (reference ? !is_library(reference->getDecl()) : !lookup || !llvm::all_of(lookup->decls(), is_library))
            return;
        const std::optional<size_t> name =
            session_.token_at(reference ? reference->getLocation() : lookup->getNameLoc());
        const Replacement* replacement = name && function_ ? replacement_of(tokens_[*name].text) : nullptr;
        if (!replacement || replacement->kind == Replacement::Kind::nothing || tokens_[*name + 1].text != "(" ||
            std::exchange(tokens_[*name].has_site, true))
            return;
        tokens_[*name + 1].sites_opened.push_back(site_count_++ % site_numbers);
    }

    bool VisitArraySubscriptExpr(clang::ArraySubscriptExpr* subscript) override {
        if (mark_accessor_call(tokens_, session_, *subscript)) return true;
        const clang::Expr* base = subscript->getBase()->IgnoreParenImpCasts();
        while (base->getType()->isArrayType() && isa<clang::ArraySubscriptExpr>(base)) {
            base = cast<clang::ArraySubscriptExpr>(base)->getBase()->IgnoreParenImpCasts();
        }
        mark_site(*subscript, *base, subscript->getRBracketLoc());
        return true;
    }

    bool VisitDeclRefExpr(clang::DeclRefExpr* reference) override {
        const clang::ValueDecl& named = *reference->getDecl();
        const bool has_index_name =
            named.getIdentifier() &&
            llvm::is_contained({"threadIdx", "blockIdx", "blockDim", "gridDim"}, named.getName());
        if (has_index_name && named.isDefinedOutsideFunctionOrMethod() && !session_.is_library(named.getLocation()))
            seal(reference->getLocation());
        return true;
    }

    bool VisitUnaryOperator(clang::UnaryOperator* operation) override {
        if (operation->getOpcode() == clang::UO_AddrOf) {
            const clang::Expr* element = operation->getSubExpr()->IgnoreParens();
            while (isa<clang::MemberExpr>(element))
                element = cast<clang::MemberExpr>(element)->getBase()->IgnoreParenImpCasts();
            addressed_.insert(element);
        }
        if (operation->getOpcode() == clang::UO_Deref) {
            mark_site(*operation, *operation->getSubExpr()->IgnoreParenImpCasts(), operation->getOperatorLoc());
        }
        return true;
    }

    void mark_site(const clang::Expr& element, const clang::Expr& pointer, clang::SourceLocation symbol) {
        // A site is a reference, which would promise that `&p[0]` isn't null, and that `&p[n]` can be read.
        if (addressed_.contains(&element)) return;
        // In a real call, where it leads wouldn't be a constant.
        if (function_ && function_->hasAttr<clang::NoInlineAttr>() && !function_->hasAttr<clang::CUDAGlobalAttr>())
            return;
        const clang::QualType type = element.getType();
        if (!function_ || !pointer.getType()->isPointerType() || isa<clang::CXXThisExpr>(pointer) ||
            element.containsErrors() || type->isArrayType() || type->isFunctionType() ||
            (!type->isDependentType() && type->isIncompleteType())) {
            return;
        }
        // A constant pointer may be used where only a constant expression will do.
        if (!pointer.isValueDependent() && pointer.isEvaluatable(function_->getASTContext()) && !pointer.isGLValue())
            return;
        const auto* reference = dyn_cast<clang::DeclRefExpr>(&pointer);
        const auto* variable = reference ? dyn_cast<clang::VarDecl>(reference->getDecl()) : nullptr;
        if (variable && variable->isConstexpr()) return;

        const std::optional<size_t> first = session_.token_at(element.getBeginLoc()),
                                    last = session_.token_at(element.getEndLoc());
        const std::optional<size_t> anchor = session_.token_at(symbol);
        if (!first || !last || !anchor || std::exchange(tokens_[*anchor].has_site, true)) return;
        tokens_[*first].sites_opened.push_back(site_count_++ % site_numbers);
        ++tokens_[*last].sites_closed;
    }

    void seal(clang::SourceRange range) {
        const std::optional<size_t> first = session_.token_at(range.getBegin());
        const std::optional<size_t> last = session_.token_at(range.getEnd());
        if (!first || !last) return;
        for (size_t i = *first; i <= *last; ++i) tokens_[i].is_sealed = true;
    }

    std::vector<Token>& tokens_;
    uint32_t& site_count_;
    const Session& session_;
    const clang::FunctionDecl* function_;
    llvm::SmallPtrSet<const clang::Expr*, 8> addressed_;
};

}  // namespace

void mark_for_copy(Outline& outline, const Session& session, clang::Decl& declaration) {
    CopyMarker(outline, session, declaration.getAsFunction()).TraverseDecl(&declaration);
}

}  // namespace cgc::kernels
