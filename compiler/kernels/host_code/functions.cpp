#include "compiler/kernels/host_code/functions.hpp"

#include <clang/AST/ASTContext.h>
#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/ExprCXX.h>
#include <fmt/format.h>
#include <llvm/ADT/MapVector.h>

#include "compiler/kernels/import/spaces.hpp"
#include "compiler/kernels/import/values.hpp"

namespace cgc::kernels {
namespace {

using clang::FunctionDecl;
using llvm::dyn_cast;

/// A template stands for all its instantiations.
const FunctionDecl* as_written(const FunctionDecl& function) {
    const FunctionDecl* pattern = function.getTemplateInstantiationPattern();
    return (pattern ? pattern : &function)->getCanonicalDecl();
}

/// What one function's text refers to.
struct Mentions {
    std::set<const FunctionDecl*> functions;
    bool has_launch = false;
    bool has_kernel = false;
    bool has_error = false;

    /// Clang keeps only the parts of a launch that has an error.
    bool launches() const { return has_launch || (has_kernel && has_error); }
};

class MentionFinder : public clang::DynamicRecursiveASTVisitor {
public:
    explicit MentionFinder(const Session& session) : session_(session) { ShouldVisitTemplateInstantiations = true; }

    llvm::MapVector<const FunctionDecl*, Mentions> by_function;

    bool TraverseDecl(clang::Decl* declaration) override {
        if (!declaration || session_.is_library(declaration->getLocation())) return true;
        const auto* function = dyn_cast<FunctionDecl>(declaration);
        // A lambda's body, or a local class's, counts as part of the function that holds it.
        if (!function || current_) return clang::DynamicRecursiveASTVisitor::TraverseDecl(declaration);
        if (is_device_function(*function) || !function->doesThisDeclarationHaveABody()) return true;
        current_ = &by_function[as_written(*function)];
        clang::DynamicRecursiveASTVisitor::TraverseDecl(declaration);
        current_ = nullptr;
        return true;
    }

    bool VisitExpr(clang::Expr* expression) override {
        if (!current_) return true;
        current_->has_launch |= llvm::isa<clang::CUDAKernelCallExpr>(expression);
        current_->has_error |= expression->containsErrors();
        if (const auto* use = dyn_cast<clang::DeclRefExpr>(expression)) note(*use->getDecl());
        if (const auto* use = dyn_cast<clang::MemberExpr>(expression)) note(*use->getMemberDecl());
        if (const auto* use = dyn_cast<clang::CXXConstructExpr>(expression)) note(*use->getConstructor());
        if (const auto* use = dyn_cast<clang::OverloadExpr>(expression)) {
            for (const clang::NamedDecl* candidate : use->decls()) note(*candidate->getUnderlyingDecl());
        }
        return true;
    }

private:
    void note(const clang::NamedDecl& declaration) {
        const FunctionDecl* function = declaration.getAsFunction();
        if (!function) return;
        const std::string name = function->getNameAsString();
        current_->has_launch |= name.starts_with("cudaLaunch") && name.find("Kernel") != std::string::npos;
        current_->has_kernel |= function->hasAttr<clang::CUDAGlobalAttr>();
        current_->functions.insert(as_written(*function));
    }

    const Session& session_;
    Mentions* current_ = nullptr;
};

bool is_texture(clang::QualType type) {
    for (const auto* alias = type->getAs<clang::TypedefType>(); alias;
         alias = alias->desugar()->getAs<clang::TypedefType>()) {
        const llvm::StringRef name = alias->getDecl()->getName();
        if (name == "cudaTextureObject_t" || name == "cudaSurfaceObject_t") return true;
    }
    return false;
}

HostParameter describe(const Session& session, const clang::ParmVarDecl& parameter) {
    const clang::QualType written = parameter.getType(), type = written.getNonReferenceType();
    HostParameter result{parameter.getNameAsString(), written.getAsString(session.context().getPrintingPolicy()),
                         session.range_of(parameter.getLocation())};
    if (type->isDependentType() || parameter.isInvalidDecl()) return result;
    result.type = convert_type(session, type);
    result.is_mutable_reference = written->isLValueReferenceType() && !type.isConstQualified();
    const clang::TagDecl* pointee = type->isPointerType() ? type->getPointeeType()->getAsTagDecl() : nullptr;
    result.is_library_handle = pointee && !pointee->getDefinition() && session.is_library(pointee->getLocation());
    result.is_texture = is_texture(type);
    result.has_default = parameter.hasDefaultArg();
    if (result.has_default && !parameter.hasUnparsedDefaultArg()) {
        result.default_value =
            fold(session, parameter.hasUninstantiatedDefaultArg() ? *parameter.getUninstantiatedDefaultArg()
                                                                  : *parameter.getDefaultArg());
    }
    return result;
}

/// A prototype may leave out names, and a template's instantiation has only its first declaration's.
std::vector<HostParameter> parameters_of(const Session& session, const FunctionDecl& function) {
    const FunctionDecl* pattern = function.getTemplateInstantiationPattern();
    const FunctionDecl* definition = (pattern ? pattern : &function)->getDefinition();
    std::vector<HostParameter> parameters;
    for (const clang::ParmVarDecl* parameter : function.getMostRecentDecl()->parameters()) {
        HostParameter& described = parameters.emplace_back(describe(session, *parameter));
        if (!definition || definition->getNumParams() != function.getNumParams()) continue;
        const clang::ParmVarDecl& defined = *definition->getParamDecl(parameters.size() - 1);
        described.name = defined.getNameAsString();
        described.declaration = session.range_of(defined.getLocation());
    }
    return parameters;
}

void describe_class(const Session& session, const clang::CXXRecordDecl& record, HostFunction& method) {
    method.class_name =
        clang::QualType(session.context().getCanonicalTagType(&record)).getAsString(naming_policy(session));
    if (!record.hasUserDeclaredConstructor()) method.constructors.emplace_back();
    for (const clang::CXXConstructorDecl* constructor : record.ctors()) {
        if (!constructor->isImplicit() && !constructor->isCopyOrMoveConstructor() && !constructor->isDeleted() &&
            constructor->getAccess() == clang::AS_public)
            method.constructors.push_back(parameters_of(session, *constructor));
    }
}

HostFunction describe(const Session& session, const FunctionDecl& declared) {
    const FunctionDecl& function = declared.getDefinition() ? *declared.getDefinition() : declared;
    HostFunction result{.own_name = function.getNameAsString(),
                        .declaration = session.range_of(function.getLocation()),
                        .parameters = parameters_of(session, function),
                        .is_template = function.isDependentContext()};
    llvm::raw_string_ostream stream(result.name);
    function.getNameForDiagnostic(stream, naming_policy(session), true);
    std::vector<std::string> written;
    written.reserve(result.parameters.size());
    for (const HostParameter& parameter : result.parameters)
        written.push_back(parameter.name.empty() || parameter.written_type.ends_with('*') ||
                                  parameter.written_type.ends_with('&')
                              ? parameter.written_type + parameter.name
                              : parameter.written_type + " " + parameter.name);
    result.prototype = fmt::format("{}{}({})", result.name, function.getDescribedFunctionTemplate() ? "<…>" : "",
                                   fmt::join(written, ", "));
    if (result.is_template) return result;

    result.result = convert_type(session, function.getReturnType().getNonReferenceType());
    result.is_overloaded =
        !function.getDeclContext()->getRedeclContext()->lookup(function.getDeclName()).isSingleResult();
    if (const auto* method = dyn_cast<clang::CXXMethodDecl>(&function); method && method->isInstance())
        describe_class(session, *method->getParent(), result);
    return result;
}

}  // namespace

std::vector<HostFunction> launching_functions(HostUnit& unit) {
    const Session& session = unit.session();
    MentionFinder finder(session);
    for (clang::Decl* declaration : session.context().getTranslationUnitDecl()->noload_decls())
        finder.TraverseDecl(declaration);

    std::map<const FunctionDecl*, std::vector<const FunctionDecl*>> callers;
    std::vector<const FunctionDecl*> pending;
    for (const auto& [function, mentions] : finder.by_function) {
        for (const FunctionDecl* callee : mentions.functions) callers[callee].push_back(function);
        if (mentions.launches()) pending.push_back(function);
    }
    std::set<const FunctionDecl*> launching;
    while (!pending.empty()) {
        const FunctionDecl* function = pending.back();
        pending.pop_back();
        if (launching.insert(function).second) llvm::append_range(pending, callers[function]);
    }

    std::vector<HostFunction> result;
    for (const auto& [function, mentions] : finder.by_function) {
        // Constructors and operators have no name to be asked for by.
        if (!launching.contains(function) || !function->getIdentifier()) continue;
        result.push_back(describe(session, *function));
        result.back().is_outermost = llvm::all_of(
            callers[function], [&](const FunctionDecl* caller) { return caller == function || caller->isMain(); });
    }
    return result;
}

std::optional<HostFunction> find_function(HostUnit& unit, const std::string& name) {
    const auto is_part_of_name = [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_:<>,*- ").contains(c); };
    if (!llvm::all_of(name, is_part_of_name)) return std::nullopt;
    Session& session = unit.session();
    const Parsed parsed = session.ask({{fmt::format("static const auto cgc_named_function = &{};", name), {}}}, false);
    for (const clang::Decl* declaration : parsed.declarations) {
        const auto* variable = dyn_cast<clang::VarDecl>(declaration);
        if (!variable || !variable->getInit() || variable->isInvalidDecl()) continue;
        const auto* address = dyn_cast<clang::UnaryOperator>(variable->getInit()->IgnoreParenImpCasts());
        const auto* use = address ? dyn_cast<clang::DeclRefExpr>(address->getSubExpr()) : nullptr;
        const auto* function = use ? dyn_cast<FunctionDecl>(use->getDecl()) : nullptr;
        if (!function || !function->getIdentifier()) continue;
        if (function->hasAttr<clang::CUDAGlobalAttr>()) {
            reject(session.range_of(function->getLocation()),
                   fmt::format("'{}' is a kernel; name a host function that launches it", name));
        }
        return describe(session, *function);
    }
    return std::nullopt;
}

}  // namespace cgc::kernels
