#include "compiler/kernels/import/frontend.hpp"

#include <clang/Basic/Version.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Driver/CreateInvocationFromArgs.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendActions.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Lex/PreprocessorOptions.h>
#include <clang/Sema/Sema.h>
#include <clang/Serialization/ASTWriter.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#include <cgc/error.hpp>

#include "compiler/kernels/device_ir.hpp"
#include "compiler/kernels/import/header_cache.hpp"
#include "compiler/kernels/import/nvcc_rules.hpp"
#include "compiler/kernels/import/prelude.hpp"
#include "compiler/support/toolkit.hpp"

namespace cgc::kernels {
namespace {

// These exist only in memory.
constexpr const char* empty_path = "/<cgc>/empty.cu";
constexpr const char* source_path = "/<cgc>/generated.cu";
constexpr const char* prelude_path = "/<cgc>/prelude.cuh";
constexpr const char* header_path = "/<cgc>/prelude.pch";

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

std::vector<std::string> command_line(const Target& target) {
    const std::string toolkit = toolkit_root().string();
    std::vector<std::string> arguments{
        "/usr/bin/clang++",  // Never run: the driver looks for the C++ library's headers from here.
        "-xcuda", "--cuda-device-only", "-fsyntax-only", "-nogpulib", "--cuda-feature=+ptx88",
        "--no-cuda-version-check", "--no-default-config", "-fuse-cuid=none", "--cuda-path=" + toolkit,
        "--cuda-gpu-arch=sm_" + std::to_string(target.architecture) + (target.architecture_specific ? "a" : ""),
        "-resource-dir=" + clang_resource_directory().string(), "-isystem" + toolkit + "/include/cccl", "-std=c++20",
        "-O2", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-w", "-ferror-limit=0",
        target.fmad ? "-ffp-contract=fast" : "-ffp-contract=off",
        // What nvcc accepts and Clang by default doesn't.
        "-Wno-register", "-Wno-c++11-narrowing", "-Wno-reserved-user-defined-literal", "-Wno-dynamic-exception-spec",
        "-Wno-missing-template-arg-list-after-template-kw", "-Wno-invalid-constexpr"};
    if (target.fast_math) {
        arguments.insert(arguments.end(), {"-fgpu-approx-transcendentals", "-fgpu-flush-denormals-to-zero"});
    }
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

    auto compiler = std::make_unique<clang::CompilerInstance>(std::move(invocation));
    compiler->setVirtualFileSystem(files);
    compiler->createDiagnostics(&diagnostics, false);
    return compiler;
}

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
        PCHGenerator::HandleTranslationUnit(context);
    }

private:
    clang::CompilerInstance& compiler_;
};

class PrecompileAction : public clang::ASTFrontendAction {
public:
    std::shared_ptr<clang::PCHBuffer> buffer = std::make_shared<clang::PCHBuffer>();

private:
    clang::TranslationUnitKind getTranslationUnitKind() override { return clang::TU_Prefix; }
    std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler, llvm::StringRef) override {
        return std::make_unique<HeaderWriter>(compiler, buffer);
    }
};

PrecompiledHeader precompile(const std::vector<std::string>& arguments) {
    auto memory = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
    memory->addFile(prelude_path, 0, llvm::MemoryBuffer::getMemBufferCopy(prelude()));
    memory->addFile(empty_path, 0, llvm::MemoryBuffer::getMemBufferCopy(""));
    ErrorText errors;
    const auto compiler = configure(arguments, empty_path, memory, errors);
    compiler->getPreprocessorOpts().Includes.emplace_back(prelude_path);
    compiler->getPreprocessorOpts().addMacroDef("lerp=cgc_hidden_lerp");  // See the prelude.
    compiler->getLangOpts().CompilingPCH = true;
    compiler->getLangOpts().PCHInstantiateTemplates = true;
    PrecompileAction action;
    if (!compiler->ExecuteAction(action)) {
        throw Error(Error::Kind::machine,
                    "Clang can't read the headers of the C++ library and of the CUDA toolkit in " +
                        toolkit_root().string() + ":\n" + errors.text());
    }
    PrecompiledHeader header{{action.buffer->Data.begin(), action.buffer->Data.end()}, {}};
    const clang::SourceManager& files = compiler->getSourceManager();
    for (auto file = files.fileinfo_begin(); file != files.fileinfo_end(); ++file) {
        header.inputs.push_back(file->first.getName().str());
    }
    return header;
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

std::unique_ptr<clang::CompilerInstance> make_compiler(const Target& target, const std::string& text,
                                                       const std::vector<std::string>& include_directories,
                                                       clang::DiagnosticConsumer& diagnostics) {
    std::vector<std::string> arguments = command_line(target);
    const std::string key = clang::getClangFullVersion() + llvm::join(arguments, "\n") + std::string(prelude());
    const std::string_view header = cached_header(key, [&] { return precompile(arguments); });

    auto memory = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
    memory->addFile(prelude_path, 0, llvm::MemoryBuffer::getMemBufferCopy(prelude()));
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
    const auto compiler = make_compiler(options.target, source, {}, errors);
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
