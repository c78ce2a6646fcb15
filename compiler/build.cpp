#include "compiler/build.hpp"

#include "compiler/emit/lower.hpp"
#include "compiler/emit/nvrtc.hpp"
#include "compiler/emit/shared_scalars.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/kernels/effects/summary.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/report/report.hpp"
#include "compiler/spills.hpp"

namespace cgc {
namespace {

bool may_use_variables(const kernels::Summary& summary) {
    return summary.has_unknown_code || summary.has_hidden_calls ||
           std::ranges::any_of(summary.accesses,
                               [](const kernels::Access& access) { return !access.provenance.variables.empty(); });
}

/// Positions in `Variant::kernels`. The PTX can't tell, since NVRTC folds a static that nothing in the module writes.
std::set<size_t> kernels_with_variables(const Build& build) {
    std::set<size_t> found;
    emit::for_each_lowered(build.graph.body, build.variant.nodes,
                           [&](const ir::Node& node, const format::Node& lowered) {
                               ir::for_each_launch(node, [&](const ir::Launch& launch) {
                                   if (may_use_variables(*build.graph.kernels[launch.kernel].summary))
                                       found.insert(lowered.index);
                               });
                           });
    return found;
}

class Builder {
public:
    Builder(const format::Request& request, const Architecture& architecture, Sources& sources,
            const emit::CompiledModules& earlier)
        : request_(request), architecture_(architecture), sources_(sources), earlier_(earlier) {}

    /// A plan rests on estimates of registers. Where the cubin shows that one was too low, it plans again.
    Build run(ir::Graph graph) {
        if (request_.source_only) return plan_and_lower(std::move(graph));
        Build first = plan_and_lower(graph);
        const std::vector<format::Module> first_modules = first.variant.modules;
        try {
            compile(first);
        } catch (const Rejection&) {
            if (!give_up_a_choice(first.graph, graph.settings.choices)) throw;
            return run(std::move(graph));
        }
        const Spills spills = find_spills(first.graph, first.variant);
        if (spills.in_tiles) {
            ++graph.tile_spills;
            ++graph.statistics["tilings planned again for their registers"];
            return run(std::move(graph));
        }
        if (spills.registers.empty()) return first;

        for (const auto& [kernel, registers] : spills.registers)
            graph.kernels[kernel].registers = std::max(graph.kernels[kernel].registers, registers);
        Build second = plan_and_lower(std::move(graph));
        constexpr auto source = &format::Module::source;
        if (std::ranges::equal(first_modules, second.variant.modules, {}, source, source)) return first;
        compile(second);
        ++second.graph.statistics["graphs planned again for their registers"];
        return std::move(find_spills(second.graph, second.variant).bytes < spills.bytes ? second : first);
    }

    emit::CompiledModules compiled;

private:
    /// False if the plan made none of the choices that only NVRTC can tell to be impossible.
    static bool give_up_a_choice(const ir::Graph& planned, format::Choices& choices) {
        // The user's variables may fill the constant memory; and C++ has more that a lockstep copy's closures can't
        // capture than the importer knows.
        for (const auto& [statistic, choice] : {std::pair(emit::SharedScalars::statistic, "shared_scalars"),
                                                {"kernels run in lockstep", "plan_lockstep"}}) {
            if (!planned.statistics.contains(statistic)) continue;
            choices[choice] = 0;
            return true;
        }
        return false;
    }

    Build plan_and_lower(ir::Graph graph) const {
        Build build{std::move(graph)};
        const std::string_view shown = request_.after_pass.empty() ? passes::pass_names().back() : request_.after_pass;
        passes::optimise(build.graph, [&](std::string_view pass) {
            if (request_.report == format::Request::Report::ir && pass == shown)
                build.ir_text = report::ir_text(build.graph);
        });
        build.variant = emit::lower(build.graph, sources_);
        build.variant.architecture = architecture_.target.architecture;
        build.variant.architecture_specific = architecture_.target.architecture_specific;
        build.variant.family_specific = architecture_.target.family_specific;
        build.variant.is_ptx = architecture_.is_ptx;
        return build;
    }

    void compile(Build& build) {
        const std::set<size_t> with_variables = kernels_with_variables(build);
        if (const size_t reused =
                emit::compile_modules(build.variant, request_, sources_, earlier_, compiled, with_variables))
            build.graph.statistics["kernels that were compiled already"] = reused;
    }

    const format::Request& request_;
    const Architecture& architecture_;
    Sources& sources_;
    const emit::CompiledModules& earlier_;
};

}  // namespace

Build build(ir::Graph graph, const format::Request& request, const Architecture& architecture, Sources& sources,
            emit::CompiledModules& earlier) {
    Builder builder(request, architecture, sources, earlier);
    Build result = builder.run(std::move(graph));
    earlier.add(std::move(builder.compiled));
    return result;
}

}  // namespace cgc
