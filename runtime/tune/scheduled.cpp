#include "runtime/tune/scheduled.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cgc/error.hpp>

#include "runtime/jit/cache.hpp"
#include "runtime/jit/digest.hpp"
#include "runtime/store/store.hpp"

namespace cgc::tune {
namespace {

[[noreturn]] void refuse(const std::string& reason) { throw Error(Error::Kind::program, reason); }

/// It names no file, and survives a checkout that changes the ends of lines.
std::string source_digest(const format::Request& request, const format::Compilation& compilation) {
    std::set<std::string> parts;
    const auto add = [&](std::string_view text) {
        parts.insert(cache::digest(fmt::to_string(fmt::join(clean_lines(text), "\n"))));
    };
    if (request.text) add(*request.text);
    for (const std::string& file : compilation.files) add(cache::read_file(file).value_or(""));
    for (const std::string& definition : request.definitions) add("-D" + definition);
    return cache::digest(fmt::to_string(fmt::join(parts, ""))).substr(0, 16);
}

std::string card(const std::optional<format::GpuDescription>& gpu) {
    if (!gpu) return "no particular GPU";
    const std::string name = gpu->name.empty() ? "a GPU" : one_line(gpu->name);
    return gpu->multiprocessors == 0 ? name : fmt::format("{} with {} multiprocessors", name, gpu->multiprocessors);
}

}  // namespace

Schedule blank_schedule(const format::Request& request, const format::Compilation& compilation) {
    Schedule schedule{.graph = compilation.image.name,
                      .source = source_digest(request, compilation),
                      .architecture = compilation.image.variants.front().architecture,
                      .gpu = request.gpu};
    for (const format::Parameter& size : compilation.image.parameters) {
        if (size.kind == format::ParameterKind::bounded_size) schedule.sizes[size.name] = size.bound;
        if (size.kind == format::ParameterKind::fixed_size)
            schedule.sizes[size.name] = format::Scalar::from_bytes(*size.type.scalar, size.value.data()).as_integer();
    }
    return schedule;
}

format::Request steered(format::Request request, const Schedule& schedule) {
    format::Steering& steering = request.steering;
    steering.choices.insert(schedule.choices.begin(), schedule.choices.end());
    // A build machine without the card must reach the plan that was timed.
    if (!request.gpu) steering.gpu = schedule.gpu;
    if (!steering.choices.empty() || steering.gpu) steering.architecture = schedule.architecture;
    return request;
}

format::Compilation compile_to_schedule(const format::Request& request, const Schedule& schedule) {
    const std::optional<format::GpuDescription> gpu = cache::for_these_gpus(request).gpu;
    if (gpu && card(gpu) != card(schedule.gpu))
        refuse(fmt::format("it is for {}, not {}", card(schedule.gpu), card(gpu)));
    format::Compilation compilation;
    try {
        compilation = cache::compile(steered(request, schedule));
    } catch (const Error& error) {
        refuse(fmt::format("it can't be followed: {}", one_line(error.what())));
    }
    const Schedule present = blank_schedule(request, compilation);
    if (present.graph != schedule.graph) refuse(fmt::format("it is for graph '{}'", schedule.graph));
    if (present.source != schedule.source) refuse("the source or its -D macros have changed since it was tuned");
    if (present.sizes != schedule.sizes)
        refuse(fmt::format("it is for {}, not {}", assignments(schedule.sizes), assignments(present.sizes)));
    if (std::ranges::count(compilation.image.variants, schedule.architecture, &format::Variant::architecture) == 0)
        refuse(fmt::format("it is for sm_{}, not sm_{}", schedule.architecture, present.architecture));
    return compilation;
}

Scheduled compile_with_file(const format::Request& request, const std::string& path) {
    if (path.empty() || request.level < 2) return {cache::compile(request)};
    const std::optional<std::string> text = cache::read_file(path);
    Scheduled result;
    try {
        if (!text) refuse("it can't be read");
        result.compilation = compile_to_schedule(request, read_schedule(*text));
    } catch (const Error& error) {
        result = {cache::compile(request),
                  fmt::format("{}: warning: this schedule isn't used: {}\n", path, error.what())};
    }
    if (text) result.compilation.files.push_back(path);
    return result;
}

}  // namespace cgc::tune
