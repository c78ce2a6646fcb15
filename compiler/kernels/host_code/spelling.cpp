#include "compiler/kernels/host_code/spelling.hpp"

#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/TypeLoc.h>
#include <clang/Lex/Lexer.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Sema/Sema.h>
#include <fmt/format.h>

#include "compiler/kernels/import/values.hpp"

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;

/// Finds the lambdas that a type is made of, and any other part that device code has no name for.
class LambdaFinder : public clang::DynamicRecursiveASTVisitor {
public:
    llvm::SmallVector<clang::CXXRecordDecl*> found;
    const clang::NamedDecl* unspellable = nullptr;

    bool VisitEnumType(clang::EnumType* type) override {
        const clang::EnumDecl* enumeration = type->getDecl();
        if (!enumeration->hasNameForLinkage() || enumeration->getParentFunctionOrMethod()) unspellable = enumeration;
        return true;
    }
    bool VisitRecordType(clang::RecordType* type) override {
        clang::CXXRecordDecl* record = type->getAsCXXRecordDecl();
        if (record->isLambda())
            found.push_back(record);
        else if (!record->hasNameForLinkage() || record->getParentFunctionOrMethod())
            unspellable = record;
        if (auto* instance = dyn_cast<clang::ClassTemplateSpecializationDecl>(record)) {
            if (llvm::any_of(instance->getTemplateArgs().asArray(), is_printed_inexactly)) unspellable = record;
            TraverseTemplateArguments(instance->getTemplateArgs().asArray());
        }
        return true;
    }
};

/// Finds what a lambda names of the function round it without capturing it: aliases and constants.
class LocalFinder : public clang::DynamicRecursiveASTVisitor {
public:
    llvm::SetVector<const clang::NamedDecl*> found;

    llvm::SmallVector<const clang::DeclRefExpr*> uses;

    bool VisitDeclRefExpr(clang::DeclRefExpr* use) override {
        if (!use->hasQualifier()) found.insert(use->getDecl());
        return uses.push_back(use), true;
    }
    bool VisitTypedefType(clang::TypedefType* type) override {
        if (!type->getQualifier()) found.insert(type->getDecl());
        return true;
    }
    bool VisitTagTypeLoc(clang::TagTypeLoc type) override {
        if (!type.getQualifierLoc()) found.insert(type.getDecl());
        return true;
    }
    bool VisitUsingType(clang::UsingType* type) override {
        if (!type->getQualifier()) found.insert(type->getDecl());
        return true;
    }
    bool VisitTemplateSpecializationTypeLoc(clang::TemplateSpecializationTypeLoc type) override {
        const clang::TemplateDecl* generic = type.getTypePtr()->getTemplateName().getAsTemplateDecl();
        if (generic && !type.getQualifierLoc()) found.insert(generic);
        return true;
    }
};

/// The `using namespace`s and the namespace aliases of a function that are in force at a place.
std::string directives_at(const clang::Stmt* code, clang::SourceLocation place, const clang::SourceManager& files) {
    std::string text;
    if (!code || code->getBeginLoc().isInvalid() || code->getEndLoc().isInvalid() ||
        !files.isPointWithin(place, code->getBeginLoc(), code->getEndLoc()))
        return text;
    for (const clang::Stmt* part : code->children()) {
        const auto* declared = llvm::dyn_cast_or_null<clang::DeclStmt>(part);
        const clang::Decl* earlier = declared && files.isBeforeInTranslationUnit(declared->getEndLoc(), place)
                                         ? *declared->decl_begin()
                                         : nullptr;
        if (const auto* directive = llvm::dyn_cast_or_null<clang::UsingDirectiveDecl>(earlier))
            text += "using namespace ::" + directive->getNominatedNamespace()->getQualifiedNameAsString() + "; ";
        if (const auto* alias = llvm::dyn_cast_or_null<clang::NamespaceAliasDecl>(earlier))
            text += fmt::format("namespace {} = ::{}; ", alias->getNameAsString(),
                                alias->getNamespace()->getQualifiedNameAsString());
        text += directives_at(part, place, files);
    }
    return text;
}

}  // namespace

/// While it lives, each lambda's class has its struct's name, so that Clang prints types with that.
class KernelSpeller::Writer {
public:
    explicit Writer(KernelSpeller& speller)
        : session_(speller.session_), lambdas_(speller.lambdas_), known_(lambdas_.size()) {
        for (size_t i = 0; i < lambdas_.size(); ++i) name(i);
    }
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer() {
        for (clang::CXXRecordDecl* lambda : lambdas_) lambda->setDeclName({});
        lambdas_.resize(known_);
    }

    KernelSpelling spell(const clang::FunctionDecl& kernel) {
        llvm::raw_string_ostream callee(result_.callee);
        kernel.printQualifiedName(callee, policy_);
        if (const clang::TemplateArgumentList* list = kernel.getTemplateSpecializationArgs()) {
            LambdaFinder finder;
            finder.TraverseTemplateArguments(list->asArray());
            declare(finder);
        }
        callee << template_arguments(kernel, policy_);
        for (const clang::ParmVarDecl* parameter : kernel.parameters())
            result_.parameter_types.push_back(spell(parameter->getType().getNonReferenceType()));
        const clang::FunctionDecl* pattern = kernel.getTemplateInstantiationPattern(false);
        for (const clang::FunctionDecl* function : {&kernel, pattern ? pattern : &kernel}) {
            for (const clang::Decl* form : function->redecls())
                result_.places.push_back(session_.range_of(form->getLocation()));
        }
        known_ = lambdas_.size();
        return std::move(result_);
    }

private:
    void name(size_t index) {
        lambdas_[index]->setDeclName(&session_.context().Idents.get(fmt::format("cgc_lambda_{}", index)));
    }

    void declare(const LambdaFinder& finder) {
        if (finder.unspellable)
            reject(session_.range_of(finder.unspellable->getLocation()),
                   "a kernel's arguments can't use this type, which has no name, is local to a function, or has a "
                   "template argument of more than seven digits");
        for (clang::CXXRecordDecl* lambda : finder.found) declare(*lambda);
    }

    std::string spell(clang::QualType type) {
        LambdaFinder finder;
        finder.TraverseType(type.getCanonicalType());
        declare(finder);
        return "cgc_type<" + type.getCanonicalType().getAsString(policy_) + " >";
    }

    /// The text of some tokens, whose macros must still mean what they meant there.
    std::string text(clang::SourceRange tokens, SourceRange where) const {
        clang::Preprocessor& preprocessor = session_.sema().getPreprocessor();
        const clang::SourceManager& files = preprocessor.getSourceManager();
        const std::string written =
            clang::Lexer::getSourceText({tokens, true}, files, preprocessor.getLangOpts()).str();
        if (written.empty()) reject(where, "a lambda for a kernel can't be made by a macro; write it out");
        llvm::SetVector<const clang::IdentifierInfo*> words;
        for (const Token& word : split_words(written)) words.insert(preprocessor.getIdentifierInfo(word.text));
        for (size_t i = 0; i < words.size(); ++i) {
            const clang::MacroDirective* latest =
                words[i]->hadMacroDefinition() ? preprocessor.getLocalMacroDirectiveHistory(words[i]) : nullptr;
            if (!latest || session_.is_library(latest->getLocation())) continue;
            if (files.isBeforeInTranslationUnit(tokens.getBegin(), latest->getLocation()))
                reject(where, fmt::format("this lambda uses '{}', which a later #define or #undef changes",
                                          words[i]->getName().str()));
            if (!latest->isDefined()) continue;
            for (const clang::Token& inner : latest->getMacroInfo()->tokens()) {
                if (inner.getIdentifierInfo()) words.insert(inner.getIdentifierInfo());
            }
        }
        return written;
    }

    /// By name, since an inner one hides an outer.
    using Members = std::map<std::string, std::string>;

    /// For what has no spelling here, so that its name doesn't mean some other thing.
    static std::string unusable(const std::string& name) { return fmt::format("static void {}() = delete;", name); }

    void add_template_arguments(const clang::TemplateParameterList& parameters,
                                const clang::TemplateArgumentList& arguments, Members& members) {
        for (const auto& [parameter, argument] : llvm::zip(parameters, arguments.asArray())) {
            const std::string name = parameter->getNameAsString();
            if (name.empty()) continue;
            if (argument.getKind() == clang::TemplateArgument::Type)
                members.try_emplace(name, fmt::format("using {} = {};", name, spell(argument.getAsType())));
            if (argument.getKind() == clang::TemplateArgument::Integral) {
                members.try_emplace(
                    name, fmt::format("static constexpr auto {} = ({}){};", name, spell(argument.getIntegralType()),
                                      llvm::toString(argument.getAsIntegral(), 10)));
            }
            members.try_emplace(name, unusable(name));
        }
    }

    void add_local(const clang::NamedDecl& local, Members& members) {
        const std::string name = local.getNameAsString();
        if (const auto* alias = dyn_cast<clang::TypedefNameDecl>(&local)) {
            members.try_emplace(name, fmt::format("using {} = {};", name, spell(alias->getUnderlyingType())));
            return;
        }
        if (const auto* tag = dyn_cast<clang::TagDecl>(&local)) {
            members.try_emplace(
                name, fmt::format("using {} = {};", name, spell(session_.context().getCanonicalTagType(tag))));
            return;
        }
        if (const auto* method = dyn_cast<clang::CXXMethodDecl>(&local);
            method && method->isStatic() && !method->getPrimaryTemplate()) {
            members.try_emplace(
                name, fmt::format("template <class... cgc_A> static __device__ decltype(auto) {0}(cgc_A&&... cgc_a) "
                                  "{{ return {1}::{0}(static_cast<cgc_A&&>(cgc_a)...); }}",
                                  name, spell(session_.context().getCanonicalTagType(method->getParent()))));
            return;
        }
        std::string value;
        if (const auto* enumerator = dyn_cast<clang::EnumConstantDecl>(&local)) {
            const auto* whole = llvm::cast<clang::EnumDecl>(enumerator->getDeclContext());
            const bool has_name = whole->hasNameForLinkage() && !whole->getParentFunctionOrMethod() &&
                                  whole->getAccess() != clang::AS_private &&
                                  whole->getAccess() != clang::AS_protected && !whole->isDependentContext();
            value = fmt::format("({}){}", spell(has_name ? enumerator->getType() : whole->getPromotionType()),
                                llvm::toString(enumerator->getInitVal(), 10));
        }
        const auto* variable = dyn_cast<clang::VarDecl>(&local);
        const bool is_constant = variable && variable->isUsableInConstantExpressions(session_.context());
        if (const clang::APValue* constant = is_constant ? variable->evaluateValue() : nullptr) {
            const std::string cast = "(" + spell(variable->getType()) + ")";
            if (constant->isInt()) value = cast + llvm::toString(constant->getInt(), 10);
            if (constant->isFloat()) value = cast + exact_text_of(constant->getFloat());
        }
        members.try_emplace(
            name, value.empty() ? unusable(name) : fmt::format("static constexpr auto {} = {};", name, value));
    }

    /// The struct comes after all of the file, and outside the function.
    void check_meaning(const clang::DeclRefExpr& use, const clang::CXXRecordDecl& lambda) const {
        const clang::NamedDecl& found = *use.getFoundDecl();
        const clang::DeclContext& home = *found.getDeclContext()->getRedeclContext();
        const auto is_later_overload = [&](const clang::NamedDecl* other) {
            const clang::SourceLocation place = other->getCanonicalDecl()->getLocation();
            return other->getAsFunction() && !session_.is_library(place) &&
                   session_.context().getSourceManager().isBeforeInTranslationUnit(lambda.getEndLoc(), place);
        };
        const bool is_local_alias = llvm::isa<clang::UsingShadowDecl>(found) && !home.isFileContext() &&
                                    !lambda.getLambdaCallOperator()->Encloses(&home);
        if (is_local_alias ||
            (home.isFileContext() && llvm::any_of(home.lookup(found.getDeclName()), is_later_overload))) {
            reject(session_.range_of(use.getLocation()),
                   fmt::format("in a lambda for a kernel, '{}' can't come from a local 'using', nor have overloads "
                               "that are declared later",
                               found.getNameAsString()));
        }
    }

    void check_not_hidden(const clang::NamedDecl& used, const clang::DeclContext& space,
                          const clang::CXXRecordDecl& lambda) const {
        for (const clang::NamedDecl* other : space.getRedeclContext()->lookup(used.getDeclName())) {
            const clang::SourceLocation place = other->getCanonicalDecl()->getLocation();
            if (other->getCanonicalDecl() != used.getCanonicalDecl() && !session_.is_library(place) &&
                session_.context().getSourceManager().isBeforeInTranslationUnit(lambda.getEndLoc(), place))
                reject(session_.range_of(lambda.getLocation()),
                       fmt::format("this lambda for a kernel uses '{}', which a later declaration hides; qualify it",
                                   used.getNameAsString()));
        }
    }

    /// What the lambda sees of the functions, classes and templates round it.
    Members surroundings(const clang::CXXRecordDecl& lambda) {
        Members members;
        LocalFinder finder;
        finder.TraverseDecl(lambda.getLambdaCallOperator());
        for (const clang::DeclRefExpr* use : finder.uses) check_meaning(*use, lambda);
        for (const clang::DeclContext* scope = lambda.getDeclContext(); scope; scope = scope->getParent()) {
            const auto* function = dyn_cast<clang::FunctionDecl>(scope);
            // What doesn't depend on a template's arguments stays the template's own.
            const clang::DeclContext* pattern = function ? function->getTemplateInstantiationPattern() : nullptr;
            if (const auto* record = dyn_cast<clang::CXXRecordDecl>(scope))
                pattern = record->getTemplateInstantiationPattern();
            for (const clang::NamedDecl* used : finder.found) {
                const clang::DeclContext* home = used->getDeclContext()->getRedeclContext();
                const auto *derived = dyn_cast<clang::CXXRecordDecl>(scope),
                           *base = dyn_cast<clang::CXXRecordDecl>(home);
                const bool is_seen =
                    home->Equals(scope) || home->Equals(pattern) || (derived && base && derived->isDerivedFrom(base));
                if (scope->isFileContext() && home->isFileContext() && used->getIdentifier())
                    check_not_hidden(*used, *scope, lambda);
                if (!scope->isFileContext() && is_seen && used->getIdentifier()) add_local(*used, members);
            }
            if (function && function->getPrimaryTemplate()) {
                add_template_arguments(*function->getPrimaryTemplate()->getTemplateParameters(),
                                       *function->getTemplateSpecializationArgs(), members);
            } else if (const auto* record = dyn_cast<clang::ClassTemplateSpecializationDecl>(scope)) {
                const auto* partial =
                    dyn_cast<clang::ClassTemplatePartialSpecializationDecl*>(record->getSpecializedTemplateOrPartial());
                add_template_arguments(partial ? *partial->getTemplateParameters()
                                               : *record->getSpecializedTemplate()->getTemplateParameters(),
                                       record->getTemplateInstantiationArgs(), members);
            }
        }
        return members;
    }

    void declare(clang::CXXRecordDecl& lambda) {
        if (llvm::is_contained(lambdas_, &lambda)) return;
        const SourceRange where = session_.range_of(lambda.getLocation());
        const clang::CXXMethodDecl& call = *lambda.getLambdaCallOperator();
        Members members = surroundings(lambda);
        std::string fields;
        for (const auto& [capture, field] : llvm::zip(lambda.captures(), lambda.fields())) {
            if (!capture.capturesVariable() || field->getType()->isReferenceType())
                reject(where,
                       "a lambda for a kernel can capture only variables, by value; copy the members that it "
                       "needs to variables first");
            members.erase(capture.getCapturedVar()->getNameAsString());
            fields += fmt::format("{} {}; ", spell(field->getType()), capture.getCapturedVar()->getNameAsString());
        }
        if (lambda.isGenericLambda() && !lambda.getLambdaExplicitTemplateParameters().empty())
            reject(where, "a lambda for a kernel can't have template parameters; use 'auto'");
        std::vector<std::string> parameters;
        for (const clang::ParmVarDecl* parameter : call.parameters()) {
            parameters.push_back(parameter->getType()->isDependentType()
                                     ? text(parameter->getSourceRange(), where)
                                     : spell(parameter->getType()) + " " + parameter->getNameAsString());
        }
        const clang::QualType returned = call.getReturnType();
        std::string code =
            fmt::format("{} {}__device__ {} operator()({}) {}\n", fmt::join(llvm::make_second_range(members), " "),
                        fields, returned->isDependentType() || returned->isUndeducedType() ? "auto" : spell(returned),
                        fmt::join(parameters, ", "), call.isConst() ? "const" : "");
        const clang::Decl* outermost = &lambda;
        while (const clang::DeclContext* function = outermost->getParentFunctionOrMethod())
            outermost = llvm::cast<clang::Decl>(function);
        code += fmt::format(
            "{{ {}{}\n}}",
            directives_at(outermost->getBody(), lambda.getLocation(), session_.context().getSourceManager()),
            text(call.getBody()->getSourceRange(), where));

        lambdas_.push_back(&lambda);
        name(lambdas_.size() - 1);
        const std::string name = lambda.getNameAsString();
        code = fmt::format("struct {} {{ {}\n}};", name, code);
        // It goes in the lambda's namespace, to find the same names.
        for (const clang::DeclContext* scope = lambda.getDeclContext(); scope; scope = scope->getParent()) {
            const auto* space = dyn_cast<clang::NamespaceDecl>(scope);
            if (!space || space->isAnonymousNamespace()) continue;
            code = fmt::format("namespace {0} {{ {1} }} using {0}::{2};", space->getNameAsString(), code, name);
        }
        result_.declarations += code + "\n";
        result_.lambda = where;
    }

    const Session& session_;
    std::vector<clang::CXXRecordDecl*>& lambdas_;
    size_t known_;  ///< How many of them are sure to reach the device's unit.
    const clang::PrintingPolicy policy_ = [&] {
        clang::PrintingPolicy policy = naming_policy(session_);
        policy.SuppressDefaultTemplateArgs = false;
        return policy;
    }();
    KernelSpelling result_;
};

KernelSpelling KernelSpeller::spell(const clang::FunctionDecl& kernel) { return Writer(*this).spell(kernel); }

}  // namespace cgc::kernels
