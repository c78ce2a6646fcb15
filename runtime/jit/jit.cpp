#include <cgc/jit.hpp>
#include <cstdio>

#include "runtime/core/c_api.hpp"
#include "runtime/gpu/target.hpp"
#include "runtime/tune/tune.hpp"

namespace cgc {
namespace {

Program compile(format::Request request, const JitOptions& options, Tuning tuning) {
    for (const auto& [name, value] : options.values) request.values[name] = value.text;
    request.graph = options.graph;
    request.include_directories = options.include_directories;
    request.definitions = options.definitions;
    request.architectures = options.architectures;
    request.level = options.level;
    request.alignment = options.alignment;
    request.fmad = options.fmad;
    request.fast_math = options.fast_math;
    request.line_info = options.line_info;
    request.tile_memory = options.tile_memory;
    if (options.level < 0 || options.level > 2) throw Error(Error::Kind::usage, "the level must be 0, 1 or 2");
    if (options.alignment == 0 || 256 % options.alignment != 0) {
        throw Error(Error::Kind::usage, "the alignment must be a power of two, up to 256");
    }
    const std::optional<DeviceInfo> device = Device::find_gpu();
    if (device) gpu::target(request, *device);
    if (!tuning.instantiate) tuning.seconds = 0;
    auto [compilation, warning] = tune::compile(request, tuning, device);
    if (!options.warn) std::fputs(warning.c_str(), stderr);
    if (const std::string all = compilation.warnings + warning; options.warn && !all.empty()) options.warn(all);
    return Program(std::move(compilation.image));
}

std::vector<std::string> strings(const char* const* list) {
    std::vector<std::string> copied;
    while (list && *list) copied.emplace_back(*list++);
    return copied;
}

JitOptions from_c(const cgc_jit_options* given) {
    if (!given) return {};
    JitOptions options{.graph = given->graph ? given->graph : "",
                       .include_directories = strings(given->include_directories),
                       .definitions = strings(given->definitions),
                       .architectures = strings(given->architectures),
                       .level = given->level,
                       .alignment = given->alignment,
                       .fmad = given->fmad != 0,
                       .fast_math = given->fast_math != 0,
                       .line_info = given->line_info != 0};
    for (const std::string& value : strings(given->values)) {
        const size_t equals = value.find('=');
        if (equals == std::string::npos) throw Error(Error::Kind::usage, "expected NAME=VALUE, not '" + value + "'");
        options.values.insert_or_assign(value.substr(0, equals), value.substr(equals + 1));
    }
    return options;
}

}  // namespace

Program jit(const std::string& path, const JitOptions& options) { return jit(path, options, {}); }

Program jit(const std::string& path, const JitOptions& options, const Tuning& tuning) {
    return compile({.path = path}, options, tuning);
}

Program jit_source(const JitSource& source, const JitOptions& options) { return jit_source(source, options, {}); }

Program jit_source(const JitSource& source, const JitOptions& options, const Tuning& tuning) {
    return compile({.path = source.file, .text = std::string(source.text), .first_line = source.line}, options, tuning);
}

}  // namespace cgc

cgc_status cgc_jit(const char* path, const cgc_jit_options* options, cgc_program** program) {
    return cgc::core::create(program, [&] { return cgc::jit(cgc::core::given(path), cgc::from_c(options)); });
}

cgc_status cgc_jit_scheduled(const char* path, const cgc_jit_options* options, const char* schedule,
                             cgc_program** program) {
    return cgc::core::create(program, [&] {
        return cgc::jit(cgc::core::given(path), cgc::from_c(options), {.schedule = cgc::core::given(schedule)});
    });
}

cgc_status cgc_jit_source(const char* text, const char* file, uint32_t line, const cgc_jit_options* options,
                          cgc_program** program) {
    return cgc::core::create(program, [&] {
        return cgc::jit_source({cgc::core::given(text), cgc::core::given(file), line}, cgc::from_c(options));
    });
}
