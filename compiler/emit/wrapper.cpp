#include "compiler/emit/wrapper.hpp"

#include "compiler/emit/steps.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/kernels/effects/footprint.hpp"
#include "compiler/passes/costs.hpp"

namespace cgc::emit {
namespace {

using namespace ir;

bool loses_track(const Launch& launch) {
    return std::ranges::any_of(launch.footprint->touches, [](const kernels::Touch& touch) { return !touch.buffer; });
}

bool should_wrap(const Graph& graph, const Node& node, const Launch& launch, int level) {
    const KernelRef& kernel = graph.kernels[launch.kernel];
    bool takes_device_values = false;
    size_t fields = 0;
    for_each_operand(node, [&](Expr operand) {
        takes_device_values |= graph.exprs.known(operand) == Known::device;
        ++fields;
    });
    // A kernel and its copy would each have their own static variables, so only the copy is ever used.
    if (takes_device_values || kernel.kernel->has_static_locals) return true;
    // Where the wrapper can't say __restrict__, the user's own may be worth more than constants.
    return level >= 2 && !kernel.kernel->has_grid_constant && fields <= 64 && !loses_track(launch);
}

/// Distinct buffers never overlap while one is written, so each hole can be __restrict__ if it is the only way in.
void restrict_buffers(const Graph& graph, const Node& node, Wrapper& wrapper) {
    bool is_sound = !wrapper.code.hides_addresses, threads_talk = false;
    for_each_within(node, [&](const Node& inner) {
        const auto* launch = std::get_if<Launch>(&inner.work);
        is_sound &= !launch || !loses_track(*launch);
        threads_talk |= launch && !graph.kernels[launch->kernel].summary->why_collective.empty();
    });
    const auto* group = std::get_if<Elementwise>(&node.work);
    for (size_t i = 0; i < wrapper.code.holes.size(); ++i) {
        if (!is_sound || wrapper.code.holes[i].kind != Hole::Kind::buffer) continue;
        const BufferId buffer = graph.exprs[wrapper.code.holes[i].values[0]].index;
        const bool is_written =
            std::ranges::any_of(node.effects, [&](const format::Effect& e) { return e.buffer == buffer && e.writes; });
        const bool is_scratch =
            group && group->scratch && (buffer == group->scratch->partials || buffer == group->scratch->ticket);
        wrapper.is_restricted[i] =
            graph.buffers[buffer].kind != BufferKind::variable && !is_scratch && !(threads_talk && is_written);
    }
}

void wrap_launch(Wrapper& wrapper, const Launch& launch) {
    const KernelRef& kernel = wrapper.code.graph.kernels[launch.kernel];
    wrapper.grid = launch.grid;
    wrapper.block = launch.block;
    wrapper.shared_bytes = launch.shared_bytes;
    wrapper.cooperative = kernel.summary->synchronises_grid;
    if (kernel.kernel->min_blocks != 0)
        wrapper.attributes =
            fmt::format("__launch_bounds__({}, {})", kernel.kernel->max_threads, kernel.kernel->min_blocks);
    if (kernel.kernel->cluster)
        wrapper.attributes += fmt::format(" __cluster_dims__({})", fmt::join(*kernel.kernel->cluster, ", "));
    write_launch(wrapper.code, launch);
}

}  // namespace

std::optional<Wrapper> wrap(Graph& graph, const Node& node, int level) {
    const Expr one = graph.exprs.integer(1);
    Wrapper wrapper{.code = Code(graph), .grid = {one, one, one}};
    if (const auto* launch = std::get_if<Launch>(&node.work)) {
        if (!should_wrap(graph, node, *launch, level)) return std::nullopt;
        wrap_launch(wrapper, *launch);
    } else if (const auto* assign = std::get_if<Assign>(&node.work)) {
        write_assign(wrapper.code, *assign);
    } else if (const auto* group = std::get_if<Elementwise>(&node.work)) {
        wrapper.grid[0] = passes::blocks_of(graph, *group);
        wrapper.block[0] = group->threads;
        write_elementwise(wrapper.code, *group, {"blockIdx.x", "gridDim.x", group->threads, group->rounds > 1});
    } else {
        return std::nullopt;
    }

    if (!wrapper.attributes.starts_with("__launch_bounds__")) {
        wrapper.attributes.insert(
            0, fmt::format("__launch_bounds__({})", wrapper.block[0] * wrapper.block[1] * wrapper.block[2]));
    }
    if (!wrapper.code.bodies.empty()) wrapper.unit = graph.kernels[*wrapper.code.bodies.begin()].unit;
    wrapper.is_restricted.resize(wrapper.code.holes.size());
    if (level >= 2) restrict_buffers(graph, node, wrapper);
    return wrapper;
}

}  // namespace cgc::emit
