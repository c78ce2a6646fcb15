#include "compiler/compile.hpp"

#include <fmt/format.h>

#include <cgc/error.hpp>
#include <future>
#include <set>

#include "compiler/architectures.hpp"
#include "compiler/choices.hpp"
#include "compiler/elaborate/elaborate.hpp"
#include "compiler/emit/lower.hpp"
#include "compiler/emit/nvrtc.hpp"
#include "compiler/gpus.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/report/report.hpp"
#include "compiler/spills.hpp"
#include "compiler/support/large_stack.hpp"

namespace cgc {
namespace {

Diagnostic warning_for(const MissingHeader& header) {
    std::string message = fmt::format("'{}' file not found, so it is left out", header.name);
    if (!header.tested_macros.empty()) {
        message +=
            fmt::format(", and later conditionals take {} to be undefined", fmt::join(header.tested_macros, ", "));
    }
    return {header.include, message + "; if device code needs it, name its folder with -I", {}, true};
}

/// Runs `work`, and throws its errors as one.
std::string with_diagnostics(const format::Request& request, const std::function<void(Sources&, Diagnostics&)>& work) {
    Sources sources;
    Diagnostics diagnostics;
    try {
        run_on_large_stack([&] { work(sources, diagnostics); });
    } catch (const Rejection& rejection) {
        diagnostics.report(rejection);
    }
    for (const MissingHeader& header : sources.missing_headers) diagnostics.report(warning_for(header));
    const std::string text = diagnostics.render(sources, request.colour);
    if (diagnostics.has_errors()) throw Error(Error::Kind::program, text);
    return text;
}

using Report = format::Request::Report;

/// An analysed graph taken all the way.
struct Build {
    ir::Graph graph;
    format::Variant variant;
    std::string ir_text;
};

Build plan_and_lower(ir::Graph graph, const format::Request& request, const Architecture& architecture,
                     const Sources& sources) {
    Build build{std::move(graph)};
    const std::string_view shown = request.after_pass.empty() ? passes::pass_names().back() : request.after_pass;
    passes::optimise(build.graph, [&](std::string_view pass) {
        if (request.report == Report::ir && pass == shown) build.ir_text = report::ir_text(build.graph);
    });
    build.variant = emit::lower(build.graph, sources);
    build.variant.architecture = architecture.target.architecture;
    build.variant.architecture_specific = architecture.target.architecture_specific;
    build.variant.family_specific = architecture.target.family_specific;
    build.variant.is_ptx = architecture.is_ptx;
    return build;
}

/// A plan rests on estimates of registers. Where the cubin shows that one was too low, it plans again.
Build build(ir::Graph graph, const format::Request& request, const Architecture& architecture, Sources& sources) {
    if (request.source_only) return plan_and_lower(std::move(graph), request, architecture, sources);
    Build first = plan_and_lower(graph, request, architecture, sources);
    try {
        emit::compile_modules(first.variant, request, sources);
    } catch (const Rejection&) {
        // Nothing has compiled a lockstep copy before, and C++ has more that a closure can't capture than the importer
        // knows.
        if (!first.graph.statistics.contains("kernels run in lockstep")) throw;
        graph.settings.choices["plan_lockstep"] = 0;
        return build(std::move(graph), request, architecture, sources);
    }
    const Spills spills = find_spills(first.graph, first.variant);
    if (spills.in_tiles) {
        ++graph.tile_spills;
        ++graph.statistics["tilings planned again for their registers"];
        return build(std::move(graph), request, architecture, sources);
    }
    if (spills.registers.empty()) return first;

    for (const auto& [kernel, registers] : spills.registers)
        graph.kernels[kernel].registers = std::max(graph.kernels[kernel].registers, registers);
    Build second = plan_and_lower(std::move(graph), request, architecture, sources);
    constexpr auto source = &format::Module::source;
    if (std::ranges::equal(first.variant.modules, second.variant.modules, {}, source, source)) return first;
    emit::compile_modules(second.variant, request, sources);
    ++second.graph.statistics["graphs planned again for their registers"];
    return std::move(find_spills(second.graph, second.variant).bytes < spills.bytes ? second : first);
}

void apply_settings(format::Request request, const Architecture& architecture, ir::Graph& graph) {
    const uint32_t number = architecture.target.architecture;
    format::Steering& steering = request.steering;
    if (steering.architecture != 0 && steering.architecture != number) steering = {};
    if (steering.gpu) request.gpu = steering.gpu;
    graph.settings = {request.level,     architecture.target, describe_gpu(request, number),
                      request.alignment, request.tile_memory, architecture.is_ptx,
                      steering.choices};
    graph.settings.level = std::min<int>(request.level, chosen(graph, "level"));
}

/// Each architecture is compiled from the start, since `__CUDA_ARCH__` can change what a kernel does.
format::Compilation compile_for(const format::Request& request, const Architecture& architecture) {
    format::Compilation result;
    result.warnings = with_diagnostics(request, [&](Sources& sources, Diagnostics& diagnostics) {
        const kernels::Target& target = architecture.target;
        auto [written, files] = elaborate::elaborate(
            signature::names_cuda_file(request) ? signature::graph_to_compile(request, target, sources, diagnostics)
                                                : request,
            target, sources, diagnostics);
        if (diagnostics.has_errors()) return;
        apply_settings(request, architecture, written);
        written.sources = &sources;
        written.asserts_assumptions = request.checked;
        passes::analyse(written);
        passes::check_accesses(written, sources, diagnostics);
        if (diagnostics.has_errors()) return;

        auto [graph, variant, ir_text] = build(std::move(written), request, architecture, sources);
        result.image = emit::lower_signature(graph);
        result.image.variants.push_back(std::move(variant));
        result.report = std::move(ir_text);
        if (request.report == Report::explanation || request.report == Report::full_explanation)
            result.report = report::explain(graph, request.report == Report::full_explanation, sources);
        if (request.report == Report::dot) result.report = report::dot(graph, sources);
        result.statistics = graph.statistics;
        std::ranges::copy_if(all_choices(), std::back_inserter(result.choices),
                             [&](const format::Choice& choice) { return graph.settings.asked.contains(choice.name); });
        result.files = files;
        result.consulted = sources.consulted();
        for (const auto& unit : graph.units)
            std::ranges::move(unit->included_files(), std::back_inserter(result.files));
    });
    return result;
}

bool same_signature(const format::Image& a, const format::Image& b) {
    const auto interface = [](const format::Image& image) {
        return format::serialize({.parameters = image.parameters, .extents = image.extents, .externs = image.externs});
    };
    return interface(a) == interface(b);
}

}  // namespace

format::Compilation compile(const format::Request& request) {
    const std::vector<std::string_view> passes = passes::pass_names();
    if (!request.after_pass.empty() && std::ranges::count(passes, request.after_pass) == 0) {
        throw Error(Error::Kind::usage,
                    fmt::format("there is no pass '{}'; they are {}", request.after_pass, fmt::join(passes, ", ")));
    }
    check_choices(request.steering.choices);
    const std::vector<Architecture> architectures = architectures_of(request);
    std::vector<std::future<format::Compilation>> others;
    for (size_t i = 1; i < architectures.size(); ++i)
        others.push_back(std::async(std::launch::async, compile_for, std::cref(request), architectures[i]));
    format::Compilation result = compile_for(request, architectures.front());

    for (std::future<format::Compilation>& pending : others) {
        format::Compilation other;
        try {
            other = pending.get();
        } catch (const Error& error) {
            // Kernels that need a newer GPU simply have no fall-back.
            if (!request.architectures.empty() || error.kind() != Error::Kind::program) throw;
            result.warnings += fmt::format(
                "{}: warning: this doesn't compile for sm_{}, so the result runs on sm_90 only; choose with --arch\n",
                request.path, architectures.back().target.architecture);
            continue;
        }
        if (!same_signature(result.image, other.image)) {
            throw Error(Error::Kind::program,
                        request.path + ": error: the graph's parameters differ between architectures\n");
        }
        result.image.variants.push_back(std::move(other.image.variants.front()));
        std::ranges::move(other.files, std::back_inserter(result.files));
        result.consulted.merge(other.consulted);
    }
    std::set<std::string> seen;
    std::erase_if(result.files, [&](const std::string& file) { return !seen.insert(file).second; });
    result.image.alignment = request.alignment;
    result.image.fmad = request.fmad;
    result.image.fast_math = request.fast_math;
    return result;
}

std::vector<format::DeclaredParameter> declared_parameters(const format::Request& request) {
    std::vector<format::DeclaredParameter> parameters;
    with_diagnostics(request, [&](Sources& sources, Diagnostics& diagnostics) {
        const kernels::Target target = architectures_of(request).front().target;
        parameters = elaborate::signature(
            signature::names_cuda_file(request) ? signature::graph_to_describe(request, target, sources) : request,
            target, sources, diagnostics);
    });
    return parameters;
}

signature::Starter make_starter(const format::Request& request, const std::string& import_path) {
    signature::Starter starter;
    const std::string warnings = with_diagnostics(request, [&](Sources& sources, Diagnostics& diagnostics) {
        starter = signature::starter_for(request, import_path, architectures_of(request).front().target, sources,
                                         diagnostics);
    });
    starter.warnings = warnings;
    return starter;
}

}  // namespace cgc
