// An entry is named by the request, the .cg text and the compiler. It lists every other file that mattered, or whose
// absence did, and is used only if they are all unchanged.
#include "runtime/jit/cache.hpp"

#include <dlfcn.h>
#include <sys/stat.h>

#include <cgc/device.hpp>
#include <cgc/error.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "runtime/format/compiler_entry.hpp"
#include "runtime/format/gpu_figures.hpp"
#include "runtime/gpu/target.hpp"
#include "runtime/jit/digest.hpp"
#include "runtime/jit/roots.hpp"
#include "runtime/jit/workspaces.hpp"
#include "runtime/store/store.hpp"

namespace cgc::cache {
namespace {

using nlohmann::json;

/// Found as this library is loaded, since the loader's path may be relative and the working folder may change.
const std::string compiler_path = [] {
    Dl_info library{};
    dladdr(&compiler_path, &library);
    std::error_code ignored;
    return std::filesystem::weakly_canonical(library.dli_fname, ignored).replace_filename("libcgc_compiler.so");
}();

const format::CompilerEntry& compiler() {
    static const format::CompilerEntry* const entry = [] {
        void* library = dlopen(compiler_path.c_str(), RTLD_NOW | RTLD_LOCAL);
        void* function = library ? dlsym(library, "cgc_compiler_entry") : nullptr;
        if (!function) throw Error(Error::Kind::machine, std::string("can't load cgc's compiler: ") + dlerror());
        return reinterpret_cast<decltype(&cgc_compiler_entry)>(function)();
    }();
    return *entry;
}

std::string encode(const json& value) {
    std::string bytes;
    json::to_cbor(value, bytes);
    return bytes;
}

int64_t nanoseconds(const timespec& time) { return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec; }

// Both give "" for a file that isn't there. Tools and system headers are too large to read on each hit.
std::string contents_fingerprint(const std::string& path) {
    const auto contents = read_file(path);
    return contents ? digest(*contents) : "";
}

std::string stamp(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
    return "@" + std::to_string(status.st_size) + " " + std::to_string(nanoseconds(status.st_mtim));
}

std::string entry_name(const format::Request& request, const Roots& roots, const std::string& source) {
    // Binding every member makes a new one a compile error here, until it is in the key.
    const auto& [path, text, first_line, values, graph, include_directories, definitions, architectures, gpu, level,
                 alignment, fmad, fast_math, line_info, source_only, colour, report, after_pass, checked, tile_memory,
                 steering] = request;
    json key = json::array({std::filesystem::path(path).filename().string(),
                            text.has_value(),
                            source,
                            first_line,
                            values,
                            graph,
                            roots.identity(),
                            definitions,
                            architectures,
                            level,
                            alignment,
                            fmad,
                            fast_math,
                            line_info,
                            source_only,
                            colour,
                            report,
                            after_pass,
                            checked,
                            tile_memory,
                            compiler_path,
                            stamp(compiler_path)});
    for (const auto& described : {gpu, steering.gpu})
        key.push_back(described ? json::array({described->name, format::figures_of(*described)}) : json());
    key.push_back(json::array({steering.choices, steering.architecture}));
    for (const char* name : {"CUDA_HOME", "CUDA_PATH", "CPATH", "CPLUS_INCLUDE_PATH"}) {
        const char* value = std::getenv(name);
        key.push_back(value ? value : "");
    }
    return digest(encode(key));
}

bool are_unchanged(const Fingerprints& inputs, const Roots& roots) {
    return std::ranges::all_of(inputs, [&](const auto& input) {
        const auto& [name, known] = input;
        return known == (known.starts_with('@') ? stamp : contents_fingerprint)(roots.resolve(name));
    });
}

std::optional<format::Compilation> restore(const std::string& body, const Roots& roots) {
    try {
        const json entry = json::from_cbor(body);
        if (!are_unchanged(entry.at("inputs").get<Fingerprints>(), roots)) return {};
        format::Compilation compilation{
            format::deserialize(std::as_bytes(std::span(entry.at("image").get_binary())), "a cache entry")};
        entry.at("warnings").get_to(compilation.warnings);
        entry.at("report").get_to(compilation.report);
        entry.at("statistics").get_to(compilation.statistics);
        for (const json& choice : entry.at("choices")) compilation.choices.push_back({choice.at(0), choice.at(1)});
        for (const json& file : entry.at("files")) compilation.files.push_back(roots.resolve(file));
        if (!roots.relocate(compilation, entry.at("roots"))) return {};
        return compilation;
    } catch (const std::exception&) {
        return {};
    }
}

/// Every later change to a file gets a later time than this, though files are dated by a coarser clock.
int64_t start_time() {
    timespec start{}, coarse{};
    clock_gettime(CLOCK_REALTIME, &start);
    do {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
    } while (nanoseconds(coarse) <= nanoseconds(start));
    return nanoseconds(start);
}

bool was_touched(const std::string& path, int64_t since) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && nanoseconds(status.st_ctim) > since;
}

/// Clang maps large files, so it would see an edit even after the file had been replaced by its old contents.
bool is_current(const IdleWorkspace& idle, const Roots& roots) {
    const auto is_touched = [&](const auto& input) { return was_touched(roots.resolve(input.first), idle.started); };
    return idle.workspace && std::ranges::none_of(idle.inputs, is_touched) && are_unchanged(idle.inputs, roots);
}

/// Empty if a file changed while it was being compiled, since the compiler may have read either version.
std::optional<Fingerprints> inputs_of(const format::Compilation& compilation, const Roots& roots, int64_t started) {
    Fingerprints inputs;
    const auto add = [&](const std::string& path, bool by_contents) {
        const std::string name = roots.portable(path);
        if (!inputs.contains(name)) inputs[name] = (by_contents || name[0] != '/' ? contents_fingerprint : stamp)(path);
        return !was_touched(path, started);
    };
    for (const std::string& path : compilation.files) {
        if (!add(path, true) || inputs[roots.portable(path)].empty()) return {};
    }
    for (const std::string& path : compilation.consulted) {
        if (!add(path, false)) return {};
    }
    return inputs;
}

std::string record(const format::Compilation& compilation, const Fingerprints& inputs, const Roots& roots) {
    json files = json::array();
    for (const std::string& path : compilation.files) files.push_back(roots.portable(path));
    json choices = json::array();
    for (const auto& [name, values] : compilation.choices) choices.push_back(json::array({name, values}));
    const std::string image = format::serialize(compilation.image);
    return encode({{"inputs", inputs},
                   {"image", json::binary({image.begin(), image.end()})},
                   {"warnings", compilation.warnings},
                   {"report", compilation.report},
                   {"statistics", compilation.statistics},
                   {"choices", choices},
                   {"files", files},
                   {"roots", roots.spellings()}});
}

Roots roots_of(const format::Request& request) {
    return {request, std::filesystem::path(compiler_path).replace_filename("cgc/")};
}

/// Unlike an entry, a workspace holds the files' names as they were spelled.
std::string workspace_name(const format::Request& request, const Roots& roots, const std::string& source) {
    const format::Request parsed{.path = request.path,
                                 .text = request.text,
                                 .first_line = request.first_line,
                                 .graph = request.graph,
                                 .definitions = request.definitions};
    std::error_code ignored;
    return encode(json::array({entry_name(parsed, roots, source), request.path, request.include_directories,
                               std::filesystem::current_path(ignored).string()}));
}

format::Compilation compile_or_restore(const format::Request& request) {
    const Store store;
    const auto source = request.text ? request.text : read_file(request.path);
    if (!store.usable() || !source) return compiler().new_workspace()->compile(request);

    const Roots roots = roots_of(request);
    const std::string name = entry_name(request, roots, *source);
    if (const auto body = store.read(name)) {
        if (auto compilation = restore(*body, roots)) return std::move(*compilation);
    }
    const int64_t started = start_time();
    IdleWorkspace idle = take_workspace(workspace_name(request, roots, *source));
    if (!is_current(idle, roots)) idle = {idle.name, compiler().new_workspace(), started};
    format::Compilation compilation = idle.workspace->compile(request);
    if (std::optional<Fingerprints> inputs = inputs_of(compilation, roots, started)) {
        store.write(name, record(compilation, *inputs, roots));
        idle.inputs.merge(*inputs);
        keep_workspace(std::move(idle));
    }
    return compilation;
}

}  // namespace

format::Request for_these_gpus(format::Request request) {
    if (std::erase(request.architectures, "native") == 0) return request;
    for (int index = 0; const std::optional<DeviceInfo> gpu = Device::find_gpu(index); ++index) {
        request.architectures.push_back(std::to_string(gpu->architecture));
    }
    if (const std::optional<DeviceInfo> device = Device::find_gpu()) gpu::target(request, *device);
    return request;
}

std::string name_of(const format::Request& request) {
    const std::string source = request.text ? *request.text : read_file(request.path).value_or("");
    return entry_name(for_these_gpus(request), roots_of(request), source);
}

format::Compilation compile(const format::Request& request) {
    const format::Request resolved = for_these_gpus(request);
    format::Compilation compilation = compile_or_restore(resolved);
    if (resolved.architectures.empty() && !request.architectures.empty()) {
        compilation.warnings +=
            request.path + ": warning: there is no GPU for the architecture 'native', so the default ones are used\n";
    }
    return compilation;
}

std::vector<format::DeclaredParameter> declared_parameters(const format::Request& request) {
    return compiler().declared_parameters(for_these_gpus(request));
}

}  // namespace cgc::cache
