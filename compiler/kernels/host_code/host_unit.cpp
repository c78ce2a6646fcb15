#include "compiler/kernels/host_code/host_unit.hpp"

#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/GlobalDecl.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Sema/Sema.h>
#include <fmt/format.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Path.h>

#include "compiler/kernels/host_code/entries.hpp"
#include "compiler/kernels/host_code/faults.hpp"
#include "compiler/kernels/host_code/initialisers.hpp"
#include "compiler/kernels/host_code/normalise.hpp"
#include "compiler/kernels/host_code/spelling.hpp"
#include "compiler/kernels/import/spaces.hpp"
#include "compiler/kernels/import/values.hpp"

namespace cgc::kernels {
namespace {

using clang::GlobalDecl;
using llvm::dyn_cast;
using llvm::dyn_cast_or_null;

/// Calls a function for each expression in a statement.
class ExpressionWalker : public clang::DynamicRecursiveASTVisitor {
public:
    explicit ExpressionWalker(std::function<void(const clang::Expr&)> visit) : visit_(std::move(visit)) {}
    bool VisitExpr(clang::Expr* expression) override { return visit_(*expression), true; }

private:
    std::function<void(const clang::Expr&)> visit_;
};

/// The functions that Clang may make of one declaration.
llvm::SmallVector<GlobalDecl> variants_of(const clang::Decl* declaration) {
    if (const auto* made = dyn_cast<clang::CXXConstructorDecl>(declaration))
        return {{made, clang::Ctor_Complete}, {made, clang::Ctor_Base}};
    if (const auto* ended = dyn_cast<clang::CXXDestructorDecl>(declaration))
        return {{ended, clang::Dtor_Complete}, {ended, clang::Dtor_Base}, {ended, clang::Dtor_Deleting}};
    if (const auto* function = dyn_cast<clang::FunctionDecl>(declaration)) return {function};
    if (const auto* variable = dyn_cast<clang::VarDecl>(declaration)) return {variable};
    return {};
}

Symbol::Kind kind_of(const llvm::GlobalValue& global, const clang::Decl* declaration) {
    if (llvm::isa<llvm::Function>(global))
        return declaration && declaration->hasAttr<clang::CUDAGlobalAttr>() ? Symbol::Kind::kernel
                                                                            : Symbol::Kind::function;
    const auto* variable = dyn_cast_or_null<clang::VarDecl>(declaration);
    if (variable && is_device_variable(*variable)) return Symbol::Kind::device_variable;
    return variable && variable->isStaticLocal() ? Symbol::Kind::static_local : Symbol::Kind::variable;
}

ArrayHint hint_from(const clang::Expr& argument, const clang::ASTContext& context) {
    const clang::Expr* array = argument.IgnoreParenCasts();
    if (const auto* address = dyn_cast<clang::UnaryOperator>(array);
        address && address->getOpcode() == clang::UO_AddrOf && address->getSubExpr()->getType()->isPointerType())
        array = address->getSubExpr()->IgnoreParenCasts();
    ArrayHint hint;
    const clang::Expr* named = array;
    while (const auto* element = dyn_cast<clang::ArraySubscriptExpr>(named))
        named = element->getBase()->IgnoreParenCasts();
    if (const auto* use = dyn_cast<clang::DeclRefExpr>(named)) hint.name = use->getDecl()->getNameAsString();
    if (const auto* use = dyn_cast<clang::MemberExpr>(named)) hint.name = use->getMemberDecl()->getNameAsString();

    const clang::QualType written =
        array->getType()->isPointerType() ? array->getType()->getPointeeType() : array->getType();
    const clang::QualType type = context.getBaseElementType(written);
    if (type->isIncompleteType() || !type->isObjectType()) return hint;
    using enum format::ScalarType;
    const int64_t alignment = context.getTypeAlignInChars(type).getQuantity();
    hint.word = alignment >= 8 ? u64 : alignment == 4 ? u32 : alignment == 2 ? u16 : u8;
    if (type->isSpecificBuiltinType(clang::BuiltinType::Int)) hint.word = i32;
    if (type->isSpecificBuiltinType(clang::BuiltinType::Float)) hint.word = f32;
    if (type->isSpecificBuiltinType(clang::BuiltinType::Double)) hint.word = f64;
    return hint;
}

}  // namespace

struct HostUnit::State {
    struct KnownSymbol : Symbol {
        GlobalDecl variant;
        llvm::GlobalValue* generated = nullptr;
        std::optional<Definition> definition;
        std::optional<KernelSpelling> spelling;
    };

    State(HostUnit& unit, Sources& sources, const UnitOptions& options)
        : unit(unit), sources(sources), session(sources, options, outline, Side::host) {
        clang::CodeGenOptions& code = session.compiler().getCodeGenOpts();
        code.setDebugInfo(llvm::codegenoptions::DebugLineTablesOnly);
        code.DebugColumnInfo = true;
        code.DebugCompilationDir = ".";  // So that file names stay as they were found.
        code.CXXCtorDtorAliases = false;
        code.DiscardValueNames = false;
        code.OptimizationLevel = 1;  // No pass runs, but the C++ library's extern templates get bodies.
        code.DisableLifetimeMarkers = true;
    }

    HostUnit& unit;
    Sources& sources;
    Outline outline;
    Session session;
    Faults faults{session, outline};
    Initialisers initialisers;
    KernelSpeller speller{session};
    std::vector<clang::CXXRecordDecl*> dynamic_classes;

    llvm::LLVMContext context;
    std::vector<std::unique_ptr<llvm::Module>> modules;
    /// By variant, or by the IR's own global if it has no declaration. Names won't do: each module numbers lambdas
    /// anew.
    std::map<const void*, KnownSymbol> symbols;
    llvm::DenseMap<const llvm::GlobalValue*, KnownSymbol*> by_global;

    std::set<const llvm::Function*> normalised;
    std::map<std::string, HostEntry> entries;
    std::map<std::string, std::string> expansions;
    size_t entry_count = 0;
    llvm::DenseMap<const llvm::Instruction*, SourceRange> ranges;
    std::map<const llvm::Instruction*, ArrayHint> hints;

    void take(const Parsed& parsed) {
        faults.add(parsed);
        initialisers.add(parsed.declarations, session);
        llvm::append_range(dynamic_classes, parsed.dynamic_classes);
        for (const Problem& problem : parsed.problems) {
            if (problem.is_fatal) throw Rejection{{problem.diagnostic}};
        }
    }

    void record(llvm::GlobalValue& global, clang::CodeGenerator& generator) {
        const auto* declaration = dyn_cast_or_null<clang::NamedDecl>(generator.GetDeclForMangledName(global.getName()));
        GlobalDecl variant;
        for (const GlobalDecl candidate : declaration ? variants_of(declaration) : llvm::SmallVector<GlobalDecl>()) {
            if (variant.getDecl()) break;
            if (generator.GetMangledName(candidate) == global.getName()) variant = candidate.getCanonicalDecl();
        }
        KnownSymbol& symbol = *(by_global[&global] = &symbols[variant.getDecl() ? variant.getAsOpaquePtr() : &global]);
        if (!symbol.unit) {
            symbol = {{kind_of(global, declaration), global.getName().str(), global.getName().str(), {}, &unit},
                      variant};
            if (declaration) {
                symbol.name.clear();
                llvm::raw_string_ostream stream(symbol.name);
                declaration->getNameForDiagnostic(stream, naming_policy(session), true);
                symbol.declaration = session.range_of(declaration->getLocation());
            }
        }
        if (!symbol.generated && !global.isDeclaration()) symbol.generated = &global;
    }

    /// Makes a module of what `feed` gives the generator, and of the members that this calls.
    llvm::Module& generate(const std::function<void(clang::CodeGenerator&)>& feed) {
        const std::unique_ptr<clang::CodeGenerator> generator = CreateLLVMCodeGen(session.compiler(), "host", context);
        generator->Initialize(session.context());
        feed(*generator);
        generator->HandleTranslationUnit(session.context());
        if (!generator->GetModule()) {
            Rejection rejection;
            for (const Problem& problem : session.ask({}, false).problems)
                rejection.diagnostics.push_back(problem.diagnostic);
            throw std::move(rejection);
        }
        for (llvm::GlobalValue& global : generator->GetModule()->global_values()) record(global, *generator);
        return *modules.emplace_back(generator->ReleaseModule());
    }

    llvm::GlobalValue* generate(GlobalDecl variant) {
        llvm::GlobalValue*& generated = symbols[variant.getCanonicalDecl().getAsOpaquePtr()].generated;
        if (generated) return generated;
        generate([&](clang::CodeGenerator& generator) {
            generator.HandleTopLevelDecl(clang::DeclGroupRef(const_cast<clang::Decl*>(variant.getDecl())));
            generator.GetAddrOfGlobal(variant, false);
        });
        return generated;
    }

    /// Null if there is none.
    clang::Decl* definition_of(const KnownSymbol& symbol) const {
        auto* declaration = const_cast<clang::Decl*>(symbol.variant.getDecl());
        if (auto* variable = dyn_cast_or_null<clang::VarDecl>(declaration)) {
            if (variable->getDefinition()) faults.check(*variable->getDefinition());
            return variable->getDefinition();
        }
        auto* function = dyn_cast_or_null<clang::FunctionDecl>(declaration);
        if (!function) return nullptr;
        if (function->getDefinition()) function = function->getDefinition();
        if (symbol.kind == Symbol::Kind::kernel) {
            // Of a kernel the host has only a stub, which launches it.
            function->setHasSkippedBody(false);
            function->setBody(clang::CompoundStmt::Create(session.context(), {}, {}, {}, {}));
            return function;
        }
        faults.check(*function);
        return function->doesThisDeclarationHaveABody() ? function : nullptr;
    }

    llvm::GlobalValue* generate_model(llvm::StringRef name) {
        clang::ASTContext& ast = session.context();
        const auto* models =
            ast.getTranslationUnitDecl()->lookup(&ast.Idents.get("cgc_models")).find_first<clang::NamespaceDecl>();
        // These are the same calls with another default stream.
        if (!name.consume_back("_ptsz")) name.consume_back("_ptds");
        if (name.starts_with("nvtx")) name = "nvtx";
        const auto* model = models->lookup(&ast.Idents.get(name)).find_first<clang::ValueDecl>();
        return model ? generate(variants_of(model).front()) : nullptr;
    }

    /// For a declaration of the user's. The models' helpers have names that anyone may use.
    bool is_librarys_too(const KnownSymbol& symbol) const {
        const llvm::StringRef name = symbol.linker_name;
        return name.starts_with("_") || name.starts_with("cu") || name.starts_with("nvtx") || name == "omp_get_wtime" ||
               llvm::any_of(
                   symbol.variant.getDecl() ? symbol.variant.getDecl()->redecls() : clang::Decl::redecl_range({}, {}),
                   [&](const clang::Decl* form) { return session.is_library(form->getLocation()); });
    }

    llvm::GlobalValue* generate_vtable(llvm::StringRef name) {
        return generate([&](clang::CodeGenerator& generator) {
                   for (clang::CXXRecordDecl* record : dynamic_classes) {
                       if (!record->isInvalidDecl() && !session.is_library(record->getLocation()))
                           generator.HandleVTable(record);
                   }
               })
            .getNamedGlobal(name);
    }

    Definition define(KnownSymbol& symbol) {
        Definition result;
        const bool is_users = symbol.declaration.file != 0;
        llvm::GlobalValue* value = is_users ? nullptr : generate_model(symbol.linker_name);
        if (!value) value = symbol.generated;
        if (!value) {
            if (clang::Decl* definition = definition_of(symbol))
                value = generate(symbol.variant.getWithDecl(definition));
        }
        if (!value && is_users && is_librarys_too(symbol)) value = generate_model(symbol.linker_name);
        if (!value && symbol.linker_name.starts_with("_ZTV")) value = generate_vtable(symbol.linker_name);
        if (!value || value->isDeclaration()) return result;
        result.value = value;
        if (const auto* variable = dyn_cast_or_null<clang::VarDecl>(symbol.variant.getDecl()))
            result.is_const = variable->getType().isConstant(session.context());
        if (auto* function = dyn_cast<llvm::Function>(value)) {
            if (normalised.insert(function).second) normalise(*function);
        } else if (symbol.kind == Symbol::Kind::variable && symbol.variant.getDecl()) {
            if (llvm::Function* initialiser = value->getParent()->getFunction("__cxx_global_var_init"))
                result.initialiser = llvm::cast<llvm::Function>(unit.define(*by_global[initialiser]).value);
        }
        return result;
    }

    KnownSymbol& known(const Symbol& symbol) {
        return const_cast<KnownSymbol&>(static_cast<const KnownSymbol&>(symbol));
    }
};

HostUnit::HostUnit(Sources& sources, const UnitOptions& options)
    : state_(std::make_unique<State>(*this, sources, options)) {}

HostUnit::~HostUnit() = default;

void HostUnit::include(const std::string& path, SourceRange where) {
    state_->take(state_->session.import(path, where));
}

void HostUnit::add(const std::vector<Snippet>& code) {
    // The IR has only lines and columns, so each piece is put at its own.
    std::vector<Snippet> placed;
    for (const Snippet& snippet : code) {
        if (snippet.range.file != 0) {
            const auto [line, column] = state_->sources.position(snippet.range);
            placed.push_back(
                {"\n" + line_mark(line, state_->sources.name(snippet.range.file)) + std::string(column - 1, ' ')});
        }
        placed.push_back(snippet);
    }
    state_->take(state_->session.declare(placed));
}

const std::string& HostUnit::expand(const Snippet& code) {
    std::string& expansion = state_->expansions[code.text];
    if (expansion.empty()) expansion = join(state_->session.preprocess(code));
    return expansion;
}

const HostEntry& HostUnit::compile(const std::vector<std::string>& parameters, const Snippet& body) {
    const std::string head =
        fmt::format("({}{}void* cgc_result) {{ ", fmt::join(parameters, ", "), parameters.empty() ? "" : ", ");
    if (const auto known = state_->entries.find(head + body.text); known != state_->entries.end()) return known->second;

    // Its type makes an error of a `return` in a macro, which wouldn't leave the graph.
    const std::string name = fmt::format("cgc_entry_{}", state_->entry_count++);
    Parsed parsed = state_->session.ask(
        {{"cgc_graph_statement " + name + head, {}}, body, {"\n; return cgc_graph_statement(); }", {}}}, true);
    state_->take(parsed);
    Rejection rejection;
    for (Problem& problem : parsed.problems) {
        if (problem.diagnostic.range.file == 0) problem.diagnostic.range = body.range;
        std::string& message = problem.diagnostic.message;
        if (message.ends_with("not configured")) message += "; a kernel is launched with '<<<grid, block>>>'";
        if (message.starts_with("reference to __device__ function")) message += "; call it in a kernel or a 'forall'";
        rejection.diagnostics.push_back(problem.diagnostic);
    }
    if (!rejection.diagnostics.empty()) throw std::move(rejection);
    const auto found = llvm::find_if(parsed.declarations, [&](const clang::Decl* declaration) {
        const auto* function = dyn_cast<clang::FunctionDecl>(declaration);
        return function && function->getNameAsString() == name;
    });
    auto& function = *llvm::cast<clang::FunctionDecl>(*found);
    state_->faults.check(function, body.text);

    check_declarations(function, body.range);
    check_narrowing(function);
    HostEntry entry;
    const clang::ASTContext& context = state_->session.context();
    ExpressionWalker([&](const clang::Expr& expression) {
        const auto* made = dyn_cast<clang::CXXNewExpr>(&expression);
        const auto* place = made && made->getNumPlacementArgs() == 1
                                ? dyn_cast<clang::DeclRefExpr>(made->getPlacementArg(0)->IgnoreImplicit())
                                : nullptr;
        if (!place || place->getDecl() != function.parameters().back()) return;
        const clang::QualType type = made->getAllocatedType().getCanonicalType().getUnqualifiedType();
        entry.type = type.getAsString(naming_policy(state_->session));
        entry.size = context.getTypeSizeInChars(type).getQuantity();
    }).TraverseStmt(function.getBody());
    entry.function = llvm::cast<llvm::Function>(define(symbol(*state_->generate(GlobalDecl(&function)))).value);
    for (const llvm::BasicBlock& block : *entry.function) {
        for (const llvm::Instruction& instruction : block) state_->ranges[&instruction] = {};
    }
    return state_->entries[head + body.text] = entry;
}

const Symbol& HostUnit::symbol(const llvm::GlobalValue& global) { return *state_->by_global.lookup(&global); }

const Definition& HostUnit::define(const Symbol& symbol) {
    State::KnownSymbol& known = state_->known(symbol);
    if (!known.definition) known.definition = state_->define(known);
    return *known.definition;
}

const llvm::Function& HostUnit::model(const std::string& name) {
    return *llvm::cast<llvm::Function>(define(symbol(*state_->generate_model(name))).value);
}

std::vector<std::function<const Symbol&()>> HostUnit::ordered_initialisers() {
    std::vector<std::function<const Symbol&()>> result;
    for (clang::Decl* declaration : state_->initialisers.ordered()) {
        result.emplace_back([this, declaration]() -> const Symbol& {
            state_->faults.check(*declaration);
            return symbol(*state_->generate(variants_of(declaration).front()));
        });
    }
    return result;
}

bool HostUnit::is_used_by_initialisers(const Symbol& variable) {
    return state_->initialisers.uses(state_->known(variable).variant.getDecl());
}

KernelSpelling HostUnit::spell(const Symbol& kernel) {
    return state_->speller.spell(*llvm::cast<clang::FunctionDecl>(state_->known(kernel).variant.getDecl()));
}

SourceRange HostUnit::range_of(const llvm::Instruction& instruction) {
    const auto [entry, is_new] = state_->ranges.try_emplace(&instruction);
    const llvm::DILocation* place = instruction.getDebugLoc().get();
    const Symbol& function = symbol(*instruction.getFunction());
    if (!is_new || function.declaration.file == 0 || function.kind == Symbol::Kind::kernel) return entry->second;
    if (!place || place->getLine() == 0) return entry->second = function.declaration;

    // The IR's name for the function's own file may have been shortened.
    const bool is_in_own_file = place->getFile() == instruction.getFunction()->getSubprogram()->getFile();
    const std::string path =
        is_in_own_file ? state_->sources.name(function.declaration.file) : place->getFilename().str();
    SourceRange range = state_->sources.range_at(path, {place->getLine(), place->getColumn()});
    if (range.file == 0) return entry->second = function.declaration;
    const std::string_view text = state_->sources.text(range.file);
    while (range.end < text.size() && (llvm::isAlnum(text[range.end]) || text[range.end] == '_')) ++range.end;
    return entry->second = range;
}

const ArrayHint& HostUnit::hint(const llvm::Instruction& call) {
    const auto [entry, is_new] = state_->hints.try_emplace(&call);
    const auto* function =
        dyn_cast_or_null<clang::FunctionDecl>(state_->known(symbol(*call.getFunction())).variant.getDecl());
    const llvm::DILocation* place = call.getDebugLoc().get();
    if (!is_new || !function || !place) return entry->second;
    const clang::ASTContext& context = state_->session.context();
    ArrayHint& hint = entry->second;
    ExpressionWalker([&](const clang::Expr& expression) {
        const auto* written = dyn_cast<clang::CallExpr>(&expression);
        if (!written || !written->getDirectCallee() ||
            !(written->getDirectCallee()->getNameAsString().starts_with("cudaM") ||
              written->getDirectCallee()->getNameAsString().starts_with("mem")))
            return;
        const clang::SourceManager& files = context.getSourceManager();
        const clang::PresumedLoc at = files.getPresumedLoc(files.getFileLoc(written->getExprLoc()));
        if (at.getLine() != place->getLine() || at.getColumn() != place->getColumn()) return;
        uint32_t alignment = UINT32_MAX;
        for (const clang::Expr* argument : llvm::ArrayRef(written->getArgs(), written->getNumArgs()).take_front(3)) {
            if (!argument->getType()->isPointerType()) continue;
            const ArrayHint own = hint_from(*argument, context);
            alignment = std::min<uint32_t>(alignment, own.word ? size_of(*own.word) : 1);
            if (!hint.word && (own.word || hint.name.empty())) hint = own;
            hint.alignment = alignment;
        }
    }).TraverseStmt(function->getBody());
    return hint;
}

const std::vector<std::string>& HostUnit::included_files() const { return state_->session.user_files(); }

Session& HostUnit::session() { return state_->session; }

}  // namespace cgc::kernels
