#include "compiler/kernels/unit.hpp"

#include <clang/AST/ExprCXX.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Sema/Lookup.h>
#include <clang/Sema/Sema.h>

#include "compiler/kernels/import/copies.hpp"
#include "compiler/kernels/import/header_macros.hpp"
#include "compiler/kernels/import/lockstep.hpp"
#include "compiler/kernels/import/outliner.hpp"
#include "compiler/kernels/import/printer.hpp"
#include "compiler/kernels/import/spaces.hpp"
#include "compiler/kernels/import/stand_ins.hpp"
#include "compiler/kernels/import/values.hpp"

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;
using llvm::dyn_cast_or_null;

std::string text_of(const std::vector<Snippet>& code) {
    std::string text;
    for (const Snippet& snippet : code) text += snippet.text;
    return text;
}

/// From the first of the snippets that has a place to the last one in the same file.
SourceRange extent_of(const std::vector<Snippet>& code) {
    SourceRange whole;
    for (const Snippet& snippet : code) {
        if (whole.file == 0) whole = snippet.range;
        if (snippet.range.file == whole.file) whole.end = std::max(whole.end, snippet.range.end);
    }
    return whole;
}

/// Stops the compile, rather than pass wrong bytes, should NVRTC or the loss of host members change a layout.
std::string layout_checks(const Selection& selection, const Sources& sources) {
    std::set<std::string> checked;
    std::string text;
    for (const Kernel* kernel : llvm::concat<const Kernel* const>(selection.kernels, selection.bodies)) {
        for (const KernelParameter& parameter : kernel->parameters) {
            const Type* type = parameter.type.get();
            while (type->element) type = type->element.get();
            if (type->kind != Type::Kind::record || type->is_vector || type->size == 0) continue;
            if (!checked.insert(type->spelling).second) continue;
            const SourceRange place = kernel->declaration;
            if (place.file != 0) text += line_mark(sources.position(place).line, sources.name(place.file));
            text += "static_assert(sizeof(" + type->spelling + ") == " + std::to_string(type->size) +
                    ", \"Clang and NVRTC lay out a parameter of this kernel differently\");\n";
        }
    }
    return text;
}

}  // namespace

struct Unit::State {
    State(Sources& sources, const UnitOptions& options) : sources(sources), session(sources, options, outline) {}

    Sources& sources;
    Outline outline;
    Session session;
    size_t question_count = 0;

    struct KnownKernel {
        Kernel kernel;
        std::string qualified_name;
        std::vector<Use> for_arguments;  ///< What a wrapper needs in order to pass them to the copy.
    };
    std::map<const clang::FunctionDecl*, KnownKernel> kernels;
    std::map<std::string, const clang::VarDecl*> variables;  ///< By `DeviceVariable::name`.
    std::map<std::string, clang::QualType> spelled_types;    ///< By `Type::spelling`.

    /// New declarations can change any of these.
    struct Answers {
        std::map<std::string, TypeRef> types;
        std::map<std::string, std::optional<DeviceVariable>> variables;
        std::map<std::string, Constant> constants;
        std::map<std::string, const Kernel*> launches;
    } answers;

    void take(const Parsed& parsed) {
        answers = {};
        extend_outline(outline, session, parsed);
        for (const Problem& problem : parsed.problems) {
            if (problem.is_fatal) throw Rejection{{problem.diagnostic}};
        }
        // Clang doesn't notice one in a host function, whose body it skips.
        if (const Token* brace = unclosed_brace(outline.tokens, parsed.first_token)) {
            reject(range_of(*brace, outline, sources), "this '{' is never closed");
        }
    }

    std::string new_name() { return "cgc_question_" + std::to_string(question_count++); }

    /// Throws the errors of the declarations that `text` depends on, if there are any.
    void blame_declarations(const std::string& text) {
        std::vector<Diagnostic> errors = errors_behind(session.preprocess({text, {}}), outline, session);
        if (!errors.empty()) throw Rejection{std::move(errors)};
    }

    /// Null if `text` isn't a type.
    clang::QualType ask_type(const std::string& text) {
        const Parsed parsed = session.ask({{"using " + new_name() + " = " + text + ";", {}}}, false);
        if (!parsed.problems.empty() || parsed.declarations.empty()) return {};
        const auto* alias = dyn_cast<clang::TypeAliasDecl>(parsed.declarations.back());
        return alias && !alias->isInvalidDecl() ? alias->getUnderlyingType() : clang::QualType();
    }

    /// Parses `code` as the one statement of a function. `subject` is the part of it that names declarations.
    const clang::Expr& ask_expression(const char* space, std::vector<Snippet> code,
                                      const std::vector<Snippet>& subject) {
        const std::string name = new_name();
        code.insert(code.begin(), {std::string(space) + " inline void " + name + "() { ", {}});
        code.push_back({"; }", {}});
        const Parsed parsed = session.ask(code, true);
        const clang::Expr* expression = nullptr;
        for (const clang::Decl* declaration : parsed.declarations) {
            const auto* function = dyn_cast<clang::FunctionDecl>(declaration);
            if (!function || function->getNameAsString() != name) continue;
            const auto* body = dyn_cast_or_null<clang::CompoundStmt>(function->getBody());
            if (body && body->size() == 1) expression = dyn_cast<clang::Expr>(body->body_front());
        }
        if (parsed.problems.empty() && expression && !expression->containsErrors()) return *expression;

        blame_declarations(text_of(subject));
        Rejection rejection;
        for (const Problem& problem : parsed.problems) {
            rejection.diagnostics.push_back(problem.diagnostic);
            if (problem.diagnostic.range.file == 0) rejection.diagnostics.back().range = extent_of(subject);
        }
        if (rejection.diagnostics.empty()) reject(extent_of(subject), "'" + text_of(subject) + "' has an error");
        throw std::move(rejection);
    }

    TypeRef convert(clang::QualType type, SourceRange where) {
        if (TypeRef converted = convert_type(session, type)) return converted;
        const std::string name = type.getAsString(naming_policy(session));
        blame_declarations(name);
        reject(where, "the type '" + name + "' has an error");
    }

    uint32_t attribute_value(const clang::Expr* argument, uint32_t otherwise) const {
        return argument ? argument->EvaluateKnownConstInt(session.context()).getLimitedValue(UINT32_MAX) : otherwise;
    }

    /// A launch copies bytes, but a call runs a constructor, which Clang may not have had reason to instantiate.
    void add_copying(const Type& type, References& references) {
        if (type.kind != Type::Kind::record || type.is_vector) return;
        const Parsed parsed = session.ask(
            {{"__device__ inline void " + new_name() + "(" + type.spelling + "& from) { auto to = from; }", {}}},
            false);
        if (parsed.problems.empty() && !parsed.declarations.empty() && parsed.declarations.back()->hasBody())
            add_definition_references(*parsed.declarations.back(), references);
    }

    const std::string& qualified_name_of(const Kernel& kernel) const {
        return llvm::find_if(kernels, [&](const auto& entry) { return &entry.second.kernel == &kernel; })
            ->second.qualified_name;
    }

    KnownKernel describe(const clang::FunctionDecl& function) {
        const clang::PrintingPolicy policy = naming_policy(session);
        std::string scope;
        llvm::raw_string_ostream stream(scope);
        function.printNestedNameSpecifier(stream, policy);
        const std::string name = function.getNameAsString() + template_arguments(function, policy);

        Kernel kernel{
            .name = scope + name, .address = "&" + scope + name, .body = scope + std::string(copy_prefix) + name};
        kernel.declaration = session.range_of(function.getLocation());
        // The cast picks among overloads, and among names that other namespaces make visible.
        const clang::QualType pointer = session.context().getPointerType(function.getType().getCanonicalType());
        kernel.address = "static_cast<" + pointer.getAsString(policy) + ">(" + kernel.address + ")";
        for (const clang::ParmVarDecl* parameter : function.parameters()) {
            const SourceRange place = session.range_of(parameter->getLocation());
            if (parameter->getType()->isReferenceType()) reject(place, "a kernel's parameter can't be a reference");
            kernel.parameters.push_back({parameter->getNameAsString(), convert(parameter->getType(), place)});
            kernel.parameters.back().is_grid_constant = parameter->hasAttr<clang::CUDAGridConstantAttr>();
            kernel.has_grid_constant |= kernel.parameters.back().is_grid_constant;
        }
        if (const auto* bounds = function.getAttr<clang::CUDALaunchBoundsAttr>()) {
            kernel.max_threads = attribute_value(bounds->getMaxThreads(), 0);
            kernel.min_blocks = attribute_value(bounds->getMinBlocks(), 0);
        }
        if (const auto* cluster = function.getAttr<clang::CUDAClusterDimsAttr>()) {
            kernel.cluster = {attribute_value(cluster->getX(), 1), attribute_value(cluster->getY(), 1),
                              attribute_value(cluster->getZ(), 1)};
        }
        References copying;
        for (const KernelParameter& parameter : kernel.parameters) add_copying(*parameter.type, copying);
        return {std::move(kernel), function.getQualifiedNameAsString(), std::move(copying.needed)};
    }

    const Kernel& resolve(const std::vector<Snippet>& callee, const std::vector<Snippet>& arguments) {
        std::vector<Snippet> code = callee;
        code.push_back({"<<<1, 1>>>(", {}});
        for (const Snippet& argument : arguments) {
            if (&argument != arguments.data()) code.push_back({", ", {}});
            code.push_back(argument);
        }
        code.push_back({")", {}});
        const Kernel*& answer = answers.launches[text_of(code)];
        if (answer) return *answer;

        const auto* call = dyn_cast<clang::CallExpr>(ask_expression("__host__", code, callee).IgnoreImplicit());
        const clang::FunctionDecl* declared = call ? call->getDirectCallee() : nullptr;
        if (!declared) reject(extent_of(callee), "'" + text_of(callee) + "' is not the name of a kernel");
        const clang::FunctionDecl* function = declared->getDefinition();
        if (!function || function->isInvalidDecl()) {
            blame_declarations(text_of(callee));
            reject(extent_of(callee),
                   "the kernel '" + text_of(callee) +
                       (function ? "' has an error" : "' is declared but not defined; import the file that defines it"),
                   {{session.range_of(declared->getLocation()), "declared here"}});
        }
        if (session.is_library(function->getLocation())) {
            reject(extent_of(callee), "a kernel of the CUDA toolkit can't be launched directly; use an extern graph");
        }
        auto known = kernels.find(function);
        if (known == kernels.end()) known = kernels.emplace(function, describe(*function)).first;
        Kernel& kernel = known->second.kernel;
        for (size_t i = 0; i < kernel.parameters.size(); ++i) {
            // A template's default argument exists only once a launch has used it.
            const clang::ParmVarDecl& parameter = *declared->getParamDecl(i);
            if (!parameter.hasDefaultArg() || parameter.hasUninstantiatedDefaultArg()) continue;
            kernel.parameters[i].default_value = fold(session, *parameter.getDefaultArg());
        }
        answer = &kernel;
        return kernel;
    }

    /// Generated code will spell the type, and may copy what it points to.
    static void add_root(clang::QualType type, clang::SourceLocation place, Roots& roots) {
        for (const clang::NamedDecl* part : spelled_with({type}))
            roots.spelled.push_back({part, Depth::declared, place});
        while (type->isPointerType() || type->isArrayType()) type = {type->getPointeeOrArrayElementType(), 0};
        if (const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl())
            roots.used.push_back({record, Depth::defined});
    }

    void add_root(const Kernel& kernel, Names& names, Roots& roots) const {
        for (const auto& [function, known] : kernels) {
            if (&known.kernel != &kernel) continue;
            names.insert(known.qualified_name);
            roots.used.push_back({function, Depth::defined});
            llvm::append_range(roots.used, known.for_arguments);
            for (const clang::NamedDecl* part : spelled_with(arguments_of(*function)))
                roots.spelled.push_back({part, Depth::declared, function->getLocation()});
            for (const clang::ParmVarDecl* parameter : function->parameters())
                add_root(parameter->getType(), parameter->getLocation(), roots);
        }
    }

    void add_root(const std::string& spelling, Roots& roots) {
        const auto [known, is_new] = spelled_types.try_emplace(spelling);
        if (is_new) known->second = ask_type(spelling);
        if (!known->second.isNull()) add_root(known->second, {}, roots);
    }
};

Unit::Unit(Sources& sources, const UnitOptions& options) : state_(std::make_unique<State>(sources, options)) {}

Unit::~Unit() = default;

void Unit::include(const std::string& path, SourceRange where) {
    Parsed parsed = state_->session.import(path, where);
    for (Problem& problem : parsed.problems) {
        if (problem.diagnostic.range.file == 0) problem.diagnostic.range = where;
    }
    state_->take(parsed);
}

void Unit::add(const std::vector<Snippet>& code) {
    const size_t first_chunk = state_->outline.chunks.size();
    const Parsed parsed = state_->session.declare(code);
    state_->take(parsed);

    const auto is_host_code = [&](size_t token) {
        const auto hides = [&](const Chunk& chunk) {
            return chunk.is_host && chunk.begin <= token && token < chunk.end;
        };
        return llvm::any_of(llvm::drop_begin(state_->outline.chunks, first_chunk),
                            [&](const Chunk& chunk) { return hides(chunk) || llvm::any_of(chunk.members, hides); });
    };
    Rejection rejection;
    for (const Problem& problem : parsed.problems) {
        if (problem.is_in_snippet && !is_host_code(problem.token)) rejection.diagnostics.push_back(problem.diagnostic);
    }
    if (!rejection.diagnostics.empty()) throw std::move(rejection);
}

TypeRef Unit::find_type(const std::string& text) {
    if (const auto known = state_->answers.types.find(text); known != state_->answers.types.end()) return known->second;
    const clang::QualType type = state_->ask_type(text);
    if (type.isNull() || type->isReferenceType()) return state_->answers.types[text] = nullptr;
    // Clang makes a typedef with an error mean `int`.
    const auto* alias = type->getAs<clang::TypedefType>();
    for (; alias; alias = alias->desugar()->getAs<clang::TypedefType>()) {
        if (alias->getDecl()->isInvalidDecl()) state_->blame_declarations(text);
    }
    TypeRef converted = state_->convert(type, {});
    return state_->answers.types[text] = converted;
}

std::optional<DeviceVariable> Unit::find_variable(const std::string& name) {
    auto& known = state_->answers.variables;
    if (const auto found = known.find(name); found != known.end()) return found->second;
    const clang::QualType type = state_->ask_type("decltype(" + name + ")");
    const auto* query = type.isNull() ? nullptr : dyn_cast<clang::DecltypeType>(type.getTypePtr());
    const auto* reference = query ? dyn_cast<clang::DeclRefExpr>(query->getUnderlyingExpr()) : nullptr;
    const auto* variable = reference ? dyn_cast<clang::VarDecl>(reference->getDecl()) : nullptr;
    if (!variable || !is_device_variable(*variable) || variable->hasAttr<clang::CUDASharedAttr>() ||
        state_->session.is_library(variable->getLocation())) {
        return known[name] = std::nullopt;
    }
    DeviceVariable result{
        .type = state_->convert(variable->getType(), state_->session.range_of(variable->getLocation())),
        .is_constant_memory = has_written<clang::CUDAConstantAttr>(*variable),
        .is_const = variable->getType().isConstant(state_->session.context())};
    llvm::raw_string_ostream stream(result.name);
    variable->getNameForDiagnostic(stream, naming_policy(state_->session), true);
    state_->variables[result.name] = variable;
    return known[name] = result;
}

Constant Unit::evaluate(const std::vector<Snippet>& expression) {
    const std::string text = text_of(expression);
    auto& known = state_->answers.constants;
    if (const auto found = known.find(text); found != known.end()) return found->second;
    std::vector<Snippet> code = expression;
    code.insert(code.begin(), {"(", {}});
    code.push_back({")", {}});
    const std::optional<Constant> constant =
        fold(state_->session, state_->ask_expression("__host__ __device__", code, expression));
    if (!constant) {
        state_->blame_declarations(text);
        reject(extent_of(expression), "'" + text + "' is not a compile-time constant");
    }
    return known[text] = *constant;
}

bool Unit::declares(const std::string& name) {
    if (name.find('<') != std::string::npos)
        return find_type(name) || !state_->ask_type("decltype(" + name + ")").isNull();
    clang::Sema& sema = state_->session.sema();
    clang::DeclContext* scope = sema.getASTContext().getTranslationUnitDecl();
    for (const Token& word : split_words(name)) {
        if (word.text == "::") continue;
        if (!scope) return false;
        clang::LookupResult found(sema, &sema.getASTContext().Idents.get(word.text), {},
                                  clang::Sema::LookupOrdinaryName);
        found.suppressDiagnostics();
        if (!sema.LookupQualifiedName(found, scope)) return false;
        clang::NamedDecl* declaration = (*found.begin())->getUnderlyingDecl();
        scope = dyn_cast<clang::NamespaceDecl>(declaration);
        if (const auto* type = dyn_cast<clang::TypeDecl>(declaration)) {
            const clang::QualType named = sema.getASTContext().getTypeDeclType(type);
            if (state_->session.complete(named)) scope = named->getAsTagDecl();
        }
    }
    return true;
}

std::vector<std::string> Unit::user_names() {
    std::set<std::string> names = state_->session.user_macros();
    const auto is_for_device = [&](size_t chunk) { return !state_->outline.chunks[chunk].is_host; };
    for (const auto& [name, chunks] : state_->outline.chunks_by_name) {
        if (!name.starts_with("cgc_") && llvm::any_of(chunks, is_for_device)) names.insert(name);
    }
    return {names.begin(), names.end()};
}

Unit::Macro Unit::macro(const std::string& name) {
    clang::Preprocessor& preprocessor = state_->session.sema().getPreprocessor();
    const clang::MacroInfo* definition = preprocessor.getMacroInfo(preprocessor.getIdentifierInfo(name));
    if (!definition) return Macro::none;
    return definition->isFunctionLike() ? Macro::function : Macro::object;
}

std::string Unit::expand(const Snippet& use) { return join(state_->session.preprocess(use)); }

const Kernel& Unit::resolve(const std::vector<Snippet>& callee, const std::vector<Snippet>& arguments) {
    return state_->resolve(callee, arguments);
}

void Unit::copy_plainly(const Kernel& kernel, const std::string& why) {
    const std::string& name = state_->qualified_name_of(kernel);
    for (auto& [function, known] : state_->kernels) {
        if (known.qualified_name == name) known.kernel.why_plain = why;
    }
    state_->outline.plainly_copied.insert(name);
}

bool Unit::can_pick_trip(const Line& line) const { return kernels::can_pick_trip(state_->outline, line); }

bool Unit::can_hand_over(const Kernel& kernel, const Line& line) const {
    const LockstepLoop* loop = lockstep_loop_at(state_->outline, line);
    return loop && chunk_at(state_->outline, loop->keyword)->functions.front().qualified_name ==
                       state_->qualified_name_of(kernel);
}

std::string Unit::device_source(const Selection& selection) {
    Roots roots{.drop_restrict = selection.drop_restrict,
                .unrolling = selection.unrolling,
                .picked_loops = selection.picked_loops,
                .lockstep_loops = selection.lockstep_loops};
    for (const std::string& name : selection.variables) {
        const clang::VarDecl* variable = state_->variables.at(name);
        roots.used.push_back({variable});
        State::add_root(variable->getType(), variable->getLocation(), roots);
    }
    for (const std::string& spelling : selection.types) state_->add_root(spelling, roots);
    for (const Kernel* kernel : selection.kernels) state_->add_root(*kernel, roots.kernels, roots);
    for (const Kernel* kernel : selection.bodies) state_->add_root(*kernel, roots.bodies, roots);
    const Slice needed = slice(state_->outline, state_->session, roots);
    const HeaderMacros& macros = state_->session.header_macros();
    return macros.definitions() + preamble(needed, state_->outline, state_->session) + macros.undefinitions() +
           print(needed, state_->outline) + layout_checks(selection, state_->sources);
}

std::vector<std::string> Unit::included_files() const { return state_->session.user_files(); }

}  // namespace cgc::kernels
