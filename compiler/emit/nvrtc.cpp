#include "compiler/emit/nvrtc.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include <cgc/error.hpp>
#include <sstream>

#include "compiler/support/diagnostics.hpp"
#include "compiler/support/toolkit.hpp"

namespace cgc::emit {
namespace {

/// Loaded on first use: it is large, and the CPU device doesn't need it.
void* library() {
    static void* const handle = [] {
        const std::filesystem::path folder = toolkit_root() / (exists(toolkit_root() / "lib64") ? "lib64" : "lib");
        void* const loaded = dlopen((folder / "libnvrtc.so.13").c_str(), RTLD_NOW);
        if (!loaded)
            throw Error(Error::Kind::machine,
                        fmt::format("can't load NVRTC: {}; set CUDA_HOME to a CUDA 13 toolkit", dlerror()));
        // NVRTC opens this by name alone, which finds it only if it is already loaded.
        int major = 0, minor = 0;
        reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(loaded, "nvrtcVersion"))(&major, &minor);
        dlopen((folder / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)).c_str(), RTLD_NOW);
        return loaded;
    }();
    return handle;
}

#define CGC_NVRTC(function) reinterpret_cast<decltype(&(function))>(dlsym(library(), #function))

void check(nvrtcResult result) {
    if (result != NVRTC_SUCCESS)
        throw Error(Error::Kind::machine, fmt::format("NVRTC failed: {}", CGC_NVRTC(nvrtcGetErrorString)(result)));
}

std::string fetch(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                  nvrtcResult (*get)(nvrtcProgram, char*)) {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
}

/// Clang has accepted the code already, so these are the rare things that only NVRTC or ptxas refuses.
[[noreturn]] void reject_log(const std::string& log, Sources& sources) {
    Rejection rejection;
    std::istringstream lines(log);
    for (std::string line; std::getline(lines, line);) {
        const size_t mark = line.find("): error"), open = line.rfind('(', mark), text = line.find(": ", mark + 3);
        if (mark != std::string::npos && open != std::string::npos && text != std::string::npos) {
            const SourceRange place = sources.range_at(
                line.substr(0, open), {static_cast<uint32_t>(std::strtoul(&line[open + 1], nullptr, 10))});
            if (place.file != 0) rejection.diagnostics.push_back({place, line.substr(text + 2)});
        } else if (line.starts_with("ptxas") &&
                   (line.find("error") != std::string::npos || line.find("fatal") != std::string::npos)) {
            rejection.diagnostics.push_back({{}, line});
        }
    }
    if (rejection.diagnostics.empty()) throw Error(Error::Kind::machine, "NVRTC refused the generated code:\n" + log);
    throw std::move(rejection);
}

std::vector<std::string> options_for(const format::Variant& variant, const format::Request& request) {
    const std::filesystem::path include = toolkit_root() / "include";
    std::vector<std::string> options{
        fmt::format("-arch={}_{}{}", variant.is_ptx ? "compute" : "sm", variant.architecture,
                    variant.architecture_specific ? "a" : ""),
        "-std=c++20", "-default-device", "--device-int128", "-w", "-I" + include.string(),
        "-I" + (include / "cccl").string(),
        // Without these it loads the driver, varies its output and changes the process's stack limit.
        "--no-cache", "--frandom-seed=1", "-modify-stack-limit=false"};
    if (request.fast_math) options.emplace_back("--use_fast_math");
    if (!request.fmad) options.emplace_back("--fmad=false");
    if (request.line_info) options.emplace_back("-lineinfo");
    return options;
}

}  // namespace

void compile_modules(format::Variant& variant, const format::Request& request, Sources& sources) {
    const std::vector<std::string> options = options_for(variant, request);
    std::vector<const char*> arguments;
    arguments.reserve(options.size());
    for (const std::string& option : options) arguments.push_back(option.c_str());

    for (uint32_t position = 0; position < variant.modules.size(); ++position) {
        format::Module& module = variant.modules[position];
        nvrtcProgram program = nullptr;
        check(CGC_NVRTC(nvrtcCreateProgram)(&program, module.source.c_str(), "cgc.cu", 0, nullptr, nullptr));
        const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                                  CGC_NVRTC(nvrtcDestroyProgram));

        std::vector<format::Symbol*> unnamed;
        for (auto* symbols : {&variant.kernels, &variant.variables}) {
            for (format::Symbol& symbol : *symbols) {
                if (symbol.module == position && symbol.name.empty()) unnamed.push_back(&symbol);
            }
        }
        for (const format::Symbol* symbol : unnamed)
            check(CGC_NVRTC(nvrtcAddNameExpression)(program, symbol->expression.c_str()));
        if (CGC_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(arguments.size()), arguments.data()) !=
            NVRTC_SUCCESS) {
            reject_log(fetch(program, CGC_NVRTC(nvrtcGetProgramLogSize), CGC_NVRTC(nvrtcGetProgramLog)), sources);
        }
        module.code = variant.is_ptx ? fetch(program, CGC_NVRTC(nvrtcGetPTXSize), CGC_NVRTC(nvrtcGetPTX))
                                     : fetch(program, CGC_NVRTC(nvrtcGetCUBINSize), CGC_NVRTC(nvrtcGetCUBIN));
        for (format::Symbol* symbol : unnamed) {
            const char* name = nullptr;
            check(CGC_NVRTC(nvrtcGetLoweredName)(program, symbol->expression.c_str(), &name));
            symbol->name = name;
        }
    }
}

}  // namespace cgc::emit
