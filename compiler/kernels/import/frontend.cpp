#include "compiler/kernels/import/frontend.hpp"

#include <clang/Basic/OffloadArch.h>
#include <clang/Basic/Version.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Driver/CreateInvocationFromArgs.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendActions.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Lex/PreprocessorOptions.h>
#include <clang/Sema/Sema.h>
#include <clang/Serialization/ASTWriter.h>
#include <cuda.h>
#include <fmt/format.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#include <cgc/error.hpp>

#include "compiler/kernels/device_ir.hpp"
#include "compiler/kernels/import/header_cache.hpp"
#include "compiler/kernels/import/nesting.hpp"
#include "compiler/kernels/import/nvcc_macros.hpp"
#include "compiler/kernels/import/nvcc_rules.hpp"
#include "compiler/kernels/import/prelude.hpp"
#include "compiler/support/nvrtc_program.hpp"
#include "compiler/support/toolkit.hpp"

namespace cgc::kernels {
namespace {

// These exist only in memory.
constexpr const char* empty_path = "/<cgc>/empty.cu";
constexpr const char* source_path = "/<cgc>/generated.cu";
constexpr const char* prelude_path = "/<cgc>/prelude.cuh";
constexpr const char* header_path = "/<cgc>/prelude.pch";

/// Macros and a kernel's copy add brackets to those that are written.
constexpr uint32_t bracket_depth = 4 * deepest_brackets;

/// Words errors as `file:line:column: error: text`, leaving out places in system headers where it can.
class ErrorText : public clang::DiagnosticConsumer {
public:
    void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& diagnostic) override {
        DiagnosticConsumer::HandleDiagnostic(level, diagnostic);
        const bool is_note = level == clang::DiagnosticsEngine::Note;
        if (diagnostic.getLocation().isValid()) {
            const clang::SourceManager& files = diagnostic.getSourceManager();
            if (is_note && files.isInSystemHeader(diagnostic.getLocation())) return;
            const clang::PresumedLoc place = files.getPresumedLoc(diagnostic.getLocation());
            stream_ << place.getFilename() << ":" << place.getLine() << ":" << place.getColumn() << ": ";
        }
        llvm::SmallString<128> message;
        diagnostic.FormatDiagnostic(message);
        stream_ << (is_note ? "note: " : "error: ") << message << "\n";
    }

    const std::string& text() const { return text_; }

private:
    std::string text_;
    llvm::raw_string_ostream stream_{text_};
};

/// NVRTC may know newer ones than Clang. Beyond the macros, it only decides which of Clang's builtins there are.
std::string nearest_known_architecture(const Target& target) {
    const auto is_known = [](const std::string& name) {
        return clang::StringToOffloadArch(name) != clang::OffloadArch::UNKNOWN;
    };
    std::string name = "sm_" + target.architecture_name();
    for (uint32_t number = target.architecture; number > 0 && !is_known(name); --number) {
        name = "sm_" + std::to_string(number);
    }
    return name;
}

std::vector<std::string> command_line(Side side, const Target& target, const std::vector<std::string>& header_options) {
    const std::string toolkit = toolkit_root().string();
    std::vector<std::string> arguments{
        "/usr/bin/clang++",  // Never run: the driver looks for the C++ library's headers from here.
        "-xcuda", "-fsyntax-only", "-nogpulib", "--cuda-feature=+ptx88", "--no-cuda-version-check",
        "--no-default-config", "-fuse-cuid=none", "--cuda-path=" + toolkit,
        "--cuda-gpu-arch=" + nearest_known_architecture(target), "-resource-dir=" + clang_resource_directory().string(),
        "-isystem" + toolkit + "/include/cccl", "-std=c++20", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-w",
        "-ferror-limit=0", "-fbracket-depth=" + std::to_string(bracket_depth),
        // Otherwise Clang drops paths that NVRTC keeps: to a missing `return`, an endless loop or an unset argument.
        "-fno-strict-return", "-fno-finite-loops", "-Xclang", "-no-enable-noundef-analysis",
        // What nvcc accepts and Clang by default doesn't.
        "-Wno-register", "-Wno-c++11-narrowing", "-Wno-reserved-user-defined-literal", "-Wno-dynamic-exception-spec",
        "-Wno-missing-template-arg-list-after-template-kw", "-Wno-invalid-constexpr"};
    if (side == Side::host) {
        arguments.insert(arguments.end(), {"--cuda-host-only", "-O0", "-ffp-contract=off", "-fno-math-errno",
                                           "-fno-threadsafe-statics", "-fno-discard-value-names"});
    } else {
        arguments.insert(arguments.end(),
                         {"--cuda-device-only", "-O2", target.fmad ? "-ffp-contract=fast" : "-ffp-contract=off"});
        llvm::append_range(arguments, architecture_macros(target));
    }
    if (side == Side::device && target.fast_math) {
        arguments.insert(arguments.end(), {"-fgpu-approx-transcendentals", "-fgpu-flush-denormals-to-zero"});
    }
    // Clang would search it after the system's folders, which may hold another toolkit. If it is the system's
    // folder, it must stay behind the C++ library's.
    if (!exists(toolkit_root() / "include/stdio.h")) arguments.push_back("-isystem" + toolkit + "/include");
    llvm::append_range(arguments, header_options);
    return arguments;
}

/// nvcc's host compiler has headers of its own, such as <omp.h>, in the folder that the C++ library was found from.
void add_gcc_headers(clang::HeaderSearchOptions& search) {
    for (const clang::HeaderSearchOptions::Entry& entry : search.UserEntries) {
        const size_t end = entry.Path.find("/../", entry.Path.find("/gcc/"));
        if (end == std::string::npos) continue;
        search.AddPath(entry.Path.substr(0, end) + "/include", clang::frontend::After, false, true);
        return;
    }
}

/// $CPATH may name another toolkit's headers. As under nvcc, the chosen one's come first.
void demote_other_toolkits(clang::HeaderSearchOptions& search, const std::vector<std::string>& arguments) {
    for (clang::HeaderSearchOptions::Entry& entry : search.UserEntries) {
        if (entry.Group != clang::frontend::Angled || llvm::is_contained(arguments, entry.Path)) continue;
        const auto has = [&](const char* header) { return llvm::sys::fs::exists(entry.Path + "/" + header); };
        if (has("cuda_runtime.h") || has("cuda/std/version")) entry.Group = clang::frontend::After;
    }
}

std::unique_ptr<clang::CompilerInstance> configure(const std::vector<std::string>& arguments, const char* input,
                                                   llvm::IntrusiveRefCntPtr<llvm::vfs::InMemoryFileSystem> memory,
                                                   clang::DiagnosticConsumer& diagnostics) {
    auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(llvm::vfs::getRealFileSystem());
    files->pushOverlay(std::move(memory));
    std::vector<const char*> words;
    words.reserve(arguments.size() + 1);
    for (const std::string& argument : arguments) words.push_back(argument.c_str());
    words.push_back(input);

    ErrorText errors;
    clang::DiagnosticOptions quiet;
    quiet.IgnoreWarnings = true;
    std::shared_ptr<clang::CompilerInvocation> invocation = clang::createInvocation(
        words, {.Diags = clang::CompilerInstance::createDiagnostics(*files, quiet, &errors, false), .VFS = files});
    if (!invocation || errors.getNumErrors() != 0) {
        throw Error(Error::Kind::machine, "Clang can't compile for this target:\n" + errors.text());
    }
    invocation->getFrontendOpts().DisableFree = false;
    invocation->getCodeGenOpts().DisableFree = false;
    invocation->getDiagnosticOpts().ShowCarets = false;  // Also keeps "1 error generated" off standard error.
    // The driver only passes this on when it links libdevice. It selects how `<<<>>>` is checked.
    invocation->getTargetOpts().SDKVersion = llvm::VersionTuple(12, 9);
    add_gcc_headers(invocation->getHeaderSearchOpts());
    demote_other_toolkits(invocation->getHeaderSearchOpts(), arguments);

    auto compiler = std::make_unique<clang::CompilerInstance>(std::move(invocation));
    compiler->setVirtualFileSystem(files);
    compiler->createDiagnostics(&diagnostics, false);
    return compiler;
}

/// Raise it when the same text comes to give another precompiled header, so that cached ones aren't used.
constexpr int header_revision = 1;

class HeaderWriter : public clang::PCHGenerator {
public:
    HeaderWriter(clang::CompilerInstance& compiler, std::shared_ptr<clang::PCHBuffer> buffer)
        : PCHGenerator(compiler.getPreprocessor(), compiler.getModuleCache(), header_path, "", std::move(buffer),
                       compiler.getCodeGenOpts(), {}),
          compiler_(compiler) {}

    void HandleTranslationUnit(clang::ASTContext& context) override {
        // Otherwise every compile would load all the header's functions, only to look for faults in them.
        clang::Sema& sema = compiler_.getSema();
        sema.DeclsToCheckForDeferredDiags.clear();
        sema.UnusedFileScopedDecls.erase(sema.UnusedFileScopedDecls.begin(nullptr, true),
                                         sema.UnusedFileScopedDecls.end());
        // Clang would define these inside the first template with a local class, and blame it for their host code.
        sema.VTableUses.clear();
        PCHGenerator::HandleTranslationUnit(context);
    }

private:
    clang::CompilerInstance& compiler_;
};

class PrecompileAction : public clang::ASTFrontendAction {
public:
    std::shared_ptr<clang::PCHBuffer> buffer = std::make_shared<clang::PCHBuffer>();
    TestedMacros tested;

private:
    clang::TranslationUnitKind getTranslationUnitKind() override { return clang::TU_Prefix; }
    std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler, llvm::StringRef) override {
        clang::Preprocessor& preprocessor = compiler.getPreprocessor();
        preprocessor.addPPCallbacks(
            watch_tested_macros(preprocessor, [this, &compiler](const std::string& name, clang::SourceLocation place) {
                if (!tested.contains(name)) tested[name] = family_at(compiler, place);
            }));
        return std::make_unique<HeaderWriter>(compiler, buffer);
    }

    /// Empty for what nvcc includes unasked, and for what Clang's own CUDA headers rely on.
    static std::string_view family_at(const clang::CompilerInstance& compiler, clang::SourceLocation place) {
        const clang::SourceManager& files = compiler.getSourceManager();
        const clang::OptionalFileEntryRef file = files.getFileEntryRefForID(files.getFileID(place));
        const std::vector<std::string_view> families =
            header_families(file ? toolkit_header_name(compiler, *file) : "");
        return families.empty() || families[0] == "cuda.h" || families[0] == "curand" ? "" : families[0];
    }
};

/// Without NVRTC only the CPU device can be used, and the headers that cgc was built with stand in.
std::array<uint32_t, 3> toolkit_version() {
    try {
        return nvrtc_version();
    } catch (const Error&) {
        return {CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10, 0};
    }
}

/// Its notes have a line for each tested macro: the name, a space and the family.
PrecompiledHeader precompile(Side side, const std::vector<std::string>& arguments,
                             const std::vector<std::string>& header_options) {
    auto memory = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
    memory->addFile(prelude_path, 0, llvm::MemoryBuffer::getMemBufferCopy(prelude(side)));
    memory->addFile(empty_path, 0, llvm::MemoryBuffer::getMemBufferCopy(""));
    ErrorText errors;
    const auto compiler = configure(arguments, empty_path, memory, errors);
    compiler->getPreprocessorOpts().Includes.emplace_back(prelude_path);
    compiler->getPreprocessorOpts().addMacroDef("lerp=cgc_hidden_lerp");  // See the prelude.
    const auto [major, minor, build] = toolkit_version();
    compiler->getPreprocessorOpts().addMacroDef(fmt::format("CGC_CUDA_MAJOR={}", major));
    compiler->getPreprocessorOpts().addMacroDef(fmt::format("CGC_CUDA_MINOR={}", minor));
    compiler->getPreprocessorOpts().addMacroDef(fmt::format("CGC_CUDA_BUILD={}", build));
    compiler->getLangOpts().CompilingPCH = true;
    compiler->getLangOpts().PCHInstantiateTemplates = true;
    PrecompileAction action;
    if (!compiler->ExecuteAction(action)) {
        throw Error(
            header_options.empty() ? Error::Kind::machine : Error::Kind::usage,
            fmt::format("Clang can't read the headers of the C++ library and of the CUDA toolkit in {}{}{}:\n{}",
                        toolkit_root().string(), header_options.empty() ? "" : " with ", fmt::join(header_options, " "),
                        errors.text()));
    }
    PrecompiledHeader header{{action.buffer->Data.begin(), action.buffer->Data.end()}, {}, {}};
    for (const auto& [name, family] : action.tested) header.notes += fmt::format("{} {}\n", name, family);
    const clang::SourceManager& files = compiler->getSourceManager();
    for (auto file = files.fileinfo_begin(); file != files.fileinfo_end(); ++file) {
        header.inputs.push_back(file->first.getName().str());
    }
    return header;
}

CachedHeader prelude_for(Side side, const Target& target, const std::vector<std::string>& header_options) {
    const std::vector<std::string> arguments = command_line(side, target, header_options);
    const std::string key = fmt::format("{} {}{}{}", header_revision, clang::getClangFullVersion(),
                                        fmt::join(arguments, "\n"), prelude(side));
    return cached_header(key, [&] { return precompile(side, arguments, header_options); });
}

/// Generates IR without Clang's back end, which sets process-wide options and so can't run on several threads.
class GenerateAction : public clang::ASTFrontendAction {
public:
    explicit GenerateAction(llvm::LLVMContext& context) : context_(context) {}

    std::unique_ptr<llvm::Module> module;

private:
    std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler, llvm::StringRef) override {
        std::unique_ptr<clang::CodeGenerator> generator = clang::CreateLLVMCodeGen(compiler, "cgc", context_);
        generator_ = generator.get();
        clang::Preprocessor& preprocessor = compiler.getPreprocessor();
        preprocessor.setTokenWatcher([&preprocessor, escaper = PtxEscaper()](const clang::Token& token) mutable {
            escaper.watch(preprocessor, token);
        });
        return generator;
    }
    void EndSourceFileAction() override { module = generator_->ReleaseModule(); }

    llvm::LLVMContext& context_;
    clang::CodeGenerator* generator_ = nullptr;
};

void link_libdevice(llvm::Module& module) {
    const std::string path = (toolkit_root() / "nvvm/libdevice/libdevice.10.bc").string();
    auto file = llvm::MemoryBuffer::getFile(path);
    if (!file) throw Error(Error::Kind::machine, "can't read " + path + ": " + file.getError().message());
    auto library = llvm::getOwningLazyBitcodeModule(std::move(*file), module.getContext());
    if (!library) throw Error(Error::Kind::machine, "can't read " + path + ": " + toString(library.takeError()));
    (*library)->setTargetTriple(module.getTargetTriple());
    (*library)->setDataLayout(module.getDataLayout());
    const auto make_internal = [](llvm::Module& linked, const llvm::StringSet<>& names) {
        for (const auto& name : names) {
            llvm::GlobalValue* value = linked.getNamedValue(name.getKey());
            if (value && !value->isDeclaration()) value->setLinkage(llvm::GlobalValue::InternalLinkage);
        }
    };
    if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded, make_internal)) {
        throw Error(Error::Kind::machine, "can't link " + path);
    }
}

}  // namespace

HeaderMacros configure_headers(Side side, const Target& target, const std::vector<std::string>& definitions) {
    // One macro may lead the headers to test another.
    TestedMacros tested;
    Macros macros = macros_to_precompile(tested, definitions, target);
    while (true) {
        const CachedHeader header = prelude_for(side, target, HeaderMacros(target, {}, macros).options());
        for (const llvm::StringRef line : llvm::split(llvm::StringRef(header.notes).drop_back(), '\n')) {
            tested.emplace(line.split(' ').first, line.split(' ').second);
        }
        Macros needed = macros_to_precompile(tested, definitions, target);
        if (needed == macros) return {target, std::move(tested), std::move(macros)};
        macros = std::move(needed);
    }
}

std::string toolkit_header_name(const clang::CompilerInstance& compiler, clang::FileEntryRef file) {
    static const std::string folder = canonical(toolkit_root() / "include/cuda_runtime.h").parent_path().string() + "/";
    llvm::StringRef path = compiler.getFileManager().getCanonicalName(file);
    if (!path.consume_front(folder)) return {};
    path.consume_front("cccl/");
    return path.str();
}

std::unique_ptr<clang::CompilerInstance> make_compiler(Side side, const Target& target,
                                                       const std::vector<std::string>& header_options,
                                                       const std::string& text,
                                                       const std::vector<std::string>& include_directories,
                                                       clang::DiagnosticConsumer& diagnostics) {
    std::vector<std::string> arguments = command_line(side, target, header_options);
    const std::string_view header = prelude_for(side, target, header_options).bytes;

    auto memory = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
    memory->addFile(prelude_path, 0, llvm::MemoryBuffer::getMemBufferCopy(prelude(side)));
    memory->addFile(empty_path, 0, llvm::MemoryBuffer::getMemBufferCopy(""));
    memory->addFile(source_path, 0, llvm::MemoryBuffer::getMemBufferCopy(text));
    memory->addFile(header_path, 0, llvm::MemoryBuffer::getMemBuffer(header, header_path, false));
    for (const std::string& directory : include_directories) arguments.insert(arguments.end(), {"-I", directory});
    auto compiler = configure(arguments, source_path, memory, diagnostics);
    clang::PreprocessorOptions& preprocessor = compiler->getPreprocessorOpts();
    preprocessor.Includes.clear();
    preprocessor.ImplicitPCHInclude = header_path;
    preprocessor.DisablePCHOrModuleValidation = clang::DisableValidationForModuleKind::PCH;  // The cache has done it.
    return compiler;
}

std::unique_ptr<llvm::Module> compile_to_ir(const std::string& source, const IrOptions& options,
                                            llvm::LLVMContext& context) {
    ErrorText errors;
    const auto compiler =
        make_compiler(Side::device, options.target, precompiled_definitions(source), source, {}, errors);
    compiler->getCodeGenOpts().setDebugInfo(llvm::codegenoptions::DebugLineTablesOnly);
    compiler->getCodeGenOpts().DebugColumnInfo = true;
    compiler->getCodeGenOpts().DebugCompilationDir = ".";  // So that file names stay as the `#line` marks give them.
    GenerateAction action(context);
    if (!compiler->ExecuteAction(action) || !action.module) throw Error(Error::Kind::program, errors.text());
    if (options.link_libdevice) link_libdevice(*action.module);
    return std::move(action.module);
}

std::string compile_to_ir_text(const std::string& source, const IrOptions& options) {
    llvm::LLVMContext context;
    std::string text;
    llvm::raw_string_ostream(text) << *compile_to_ir(source, options, context);
    return text;
}

}  // namespace cgc::kernels
