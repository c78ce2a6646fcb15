#include "compiler/kernels/import/accessors.hpp"

#include <clang/AST/Attr.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/ExprCXX.h>

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;
using llvm::isa;

constexpr int most_nodes = 200;

/// Whether a body is short, and declares nothing that its copy would have a second of.
bool is_simple(const clang::Stmt& statement, int& nodes) {
    if (++nodes > most_nodes || isa<clang::LambdaExpr, clang::AsmStmt, clang::PredefinedExpr>(statement)) return false;
    const auto is_automatic = [](const clang::Decl* declaration) {
        const auto* variable = dyn_cast<clang::VarDecl>(declaration);
        return variable && variable->hasLocalStorage() && !variable->hasAttr<clang::CUDASharedAttr>();
    };
    const auto* declarations = dyn_cast<clang::DeclStmt>(&statement);
    return (!declarations || llvm::all_of(declarations->decls(), is_automatic)) &&
           llvm::all_of(statement.children(),
                        [&](const clang::Stmt* part) { return !part || is_simple(*part, nodes); });
}

/// A call may pick any method of its name, so all have copies or none. `record` is as the user wrote it.
bool names_accessors(const Session& session, const clang::CXXRecordDecl* record, clang::DeclarationName name) {
    record = record ? record->getDefinition() : nullptr;
    const bool is_bracket =
        name.getCXXOverloadedOperator() == clang::OO_Call || name.getCXXOverloadedOperator() == clang::OO_Subscript;
    const auto is_pointer = [](const clang::FieldDecl* field) { return field->getType()->isPointerType(); };
    if (!record || record->isLambda() || record->isLocalClass() || session.is_library(record->getLocation()) ||
        !(name.isIdentifier() || is_bracket) || llvm::none_of(record->fields(), is_pointer))
        return false;
    const auto is_accessor = [](const clang::NamedDecl* found) {
        const auto* method = dyn_cast<clang::CXXMethodDecl>(found);
        int nodes = 0;
        // Others may count the parameters, or hold only of the original.
        const auto suits_copy = [](const clang::Attr* attribute) {
            return isa<clang::CUDADeviceAttr, clang::CUDAHostAttr, clang::AlwaysInlineAttr,
                       clang::WarnUnusedResultAttr>(attribute);
        };
        return method && method->isInstance() && !method->isVirtual() && !method->isConstexpr() &&
               !method->isVariadic() && method->hasAttr<clang::CUDADeviceAttr>() &&
               llvm::all_of(method->attrs(), suits_copy) && method->hasInlineBody() &&
               method->doesThisDeclarationHaveABody() && method->getBody() && is_simple(*method->getBody(), nodes);
    };
    const clang::DeclContextLookupResult all = record->lookup(name);
    return !all.empty() && llvm::all_of(all, is_accessor);
}

/// The class whose text an object's type comes from, unless a specialisation may yet take its place.
const clang::CXXRecordDecl* class_of(clang::QualType type) {
    if (type.isNull()) return nullptr;
    if (const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl()) {
        const clang::CXXRecordDecl* pattern = record->getTemplateInstantiationPattern();
        return pattern ? pattern : record;
    }
    const auto* named = type->getAs<clang::TemplateSpecializationType>();
    auto* primary = named
                        ? llvm::dyn_cast_or_null<clang::ClassTemplateDecl>(named->getTemplateName().getAsTemplateDecl())
                        : nullptr;
    if (!primary) return nullptr;
    llvm::SmallVector<clang::ClassTemplatePartialSpecializationDecl*> partial;
    primary->getPartialSpecializations(partial);
    const auto is_written = [](const auto* own) { return own->isExplicitSpecialization(); };
    return partial.empty() && llvm::none_of(primary->specializations(), is_written) ? primary->getTemplatedDecl()
                                                                                    : nullptr;
}

const clang::CXXRecordDecl* class_of(const clang::Expr& object) {
    const clang::Expr* plain = object.IgnoreParenImpCasts();
    // In a template, `*this` has no type yet.
    const auto* star = dyn_cast<clang::UnaryOperator>(plain);
    if (star && star->getOpcode() == clang::UO_Deref && isa<clang::CXXThisExpr>(star->getSubExpr()))
        return class_of(star->getSubExpr()->getType()->getPointeeType());
    return class_of(plain->getType());
}

struct Call {
    const clang::CXXRecordDecl* record = nullptr;
    clang::DeclarationName name;
    clang::SourceLocation close;
};

/// Of a member expression, resolved or not.
template <class Member>
Call call_of(const Member& member, clang::QualType object, clang::DeclarationName name, const clang::CallExpr& call) {
    if (member.getQualifier() || member.hasExplicitTemplateArgs()) return {};
    return {class_of(member.isArrow() ? object->getPointeeType() : object), name, call.getRParenLoc()};
}

Call call_of(const clang::Expr& expression) {
    const auto by_operator = [](const clang::Expr& object, clang::OverloadedOperatorKind kind,
                                clang::SourceLocation close) {
        const clang::CXXRecordDecl* record = class_of(object);
        return record ? Call{record, record->getASTContext().DeclarationNames.getCXXOperatorName(kind), close} : Call{};
    };
    if (const auto* subscript = dyn_cast<clang::ArraySubscriptExpr>(&expression))
        return by_operator(*subscript->getLHS(), clang::OO_Subscript, subscript->getRBracketLoc());
    const auto& call = llvm::cast<clang::CallExpr>(expression);
    if (const auto* own = dyn_cast<clang::CXXOperatorCallExpr>(&call))
        return by_operator(*own->getArg(0), own->getOperator(), own->getRParenLoc());
    const clang::Expr* callee = call.getCallee()->IgnoreImpCasts();
    if (const auto* member = dyn_cast<clang::MemberExpr>(callee);
        member && isa<clang::CXXMethodDecl>(member->getMemberDecl()))
        return call_of(*member, member->getBase()->IgnoreImpCasts()->getType(), member->getMemberDecl()->getDeclName(),
                       call);
    if (const auto* member = dyn_cast<clang::UnresolvedMemberExpr>(callee))
        return call_of(*member, member->getBaseType(), member->getMemberName(), call);
    if (const auto* member = dyn_cast<clang::CXXDependentScopeMemberExpr>(callee))
        return call_of(*member, member->getBaseType(), member->getMember(), call);
    return callee->isTypeDependent() ? by_operator(*callee, clang::OO_Call, call.getRParenLoc()) : Call{};
}

}  // namespace

std::optional<Function> describe_accessor(const Session& session, const clang::CXXMethodDecl& method) {
    if (!names_accessors(session, method.getParent(), method.getDeclName())) return std::nullopt;
    const auto token = [&](clang::SourceLocation place) { return session.token_at(place).value_or(0); };
    const clang::FunctionTypeLoc type = method.getFunctionTypeLoc();
    return Function{.name_token = token(method.getLocation()),
                    .parameters = token(type.getLParenLoc()),
                    .body = token(method.getBody()->getBeginLoc())};
}

bool mark_accessor_call(std::vector<Token>& tokens, const Session& session, const clang::Expr& call) {
    const auto [record, name, place] = call_of(call);
    const std::optional<size_t> close = record ? session.token_at(place) : std::nullopt;
    if (!close || !is_one_of(tokens[*close], {")", "]"}) || !names_accessors(session, record, name)) return false;
    const size_t open = matching_bracket(tokens, *close, 0);
    // Not `grid.operator()(x)`.
    if (name.isIdentifier() ? tokens[open - 1].text != name.getAsString() : tokens[open - 3].text == "operator")
        return false;
    tokens[open].accessor_call = name.isIdentifier() ? Token::AccessorCall::by_name : Token::AccessorCall::by_operator;
    return true;
}

}  // namespace cgc::kernels
