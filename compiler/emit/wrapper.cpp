#include "compiler/emit/wrapper.hpp"

#include "compiler/emit/plans.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"

namespace cgc::emit {
namespace {

using namespace ir;

/// Waiting for nothing is free, and makes a stencil's first kernel the same as the others.
bool waits(const Node& node) {
    return std::ranges::any_of(node.dependencies, &format::Dependency::programmatic) ||
           (std::holds_alternative<Tiling>(node.work) && node.always_starts);
}

/// Whether one thread of a sequence may see in memory what another has written.
bool passes_through_memory(const Sequence& sequence) {
    if (sequence.scope == Scope::thread || sequence.scope == Scope::brick) return false;
    History history;
    uint32_t position = 0;
    const auto conflicts = [&](const Node& step) { return !history.add(position++, step.effects).empty(); };
    return sequence.is_resident || !std::ranges::all_of(sequence.storage, &Storage::is_private) ||
           std::ranges::any_of(sequence.steps.nodes, conflicts);
}

/// NVRTC loses track of a `__restrict__` pointer that goes through a choice or the like. It then takes `(c ? p : q)[i]`
/// not to alias `p[i]`, nor `q[i]`. So none of the buffers that such an access may reach can say so, if one may change.
void exclude_roundabout(const Node& node, const Footprint& footprint, boost::container::flat_set<BufferId>& excluded) {
    std::map<const kernels::Access*, std::vector<BufferId>> targets;
    for (const Touch& touch : footprint.touches) {
        if (touch.buffer && (!touch.is_only_target || touch.access->provenance.is_roundabout))
            targets[touch.access].push_back(*touch.buffer);
    }
    for (const auto& [access, buffers] : targets) {
        const kernels::Provenance& from = access->provenance;
        const auto changes = [&](const Effect& effect) {
            return effect.writes && std::ranges::count(buffers, effect.buffer) != 0;
        };
        // Even where the launch decides a choice, NVRTC may not see that.
        const bool has_other_targets =
            from.may_be_private || from.arguments.size() + from.variables.size() > buffers.size();
        if (has_other_targets || std::ranges::any_of(node.effects, changes))
            excluded.insert(buffers.begin(), buffers.end());
    }
}

/// Distinct buffers never overlap while one is written, so a hole can be __restrict__ if it is the only way in. That
/// lets loads bypass the memory model, so not where another thread may write the buffer while this kernel runs.
/// Only a kernel's own parameters say so: NVRTC takes an inlined function's not to alias some pointers made from them.
void restrict_buffers(const Graph& graph, const Pointers& pointers, const Node& node, Wrapper& wrapper) {
    Targets loose;
    for (const Expr value : wrapper.code.loose_values) loose.merge(pointers.addresses_in(value));
    for (const Expr pointer : wrapper.code.loose_pointers) loose.merge(pointers.targets(pointer));
    bool is_sound = !loose.is_unknown, threads_talk = false;
    auto& excluded = loose.buffers;
    for_each_within(node, [&](const Node& inner) {
        const auto* launch = std::get_if<Launch>(&inner.work);
        const auto* sequence = std::get_if<Sequence>(&inner.work);
        is_sound &= !launch || !launch->footprint->loses_track();
        threads_talk |= (sequence && passes_through_memory(*sequence)) ||
                        (launch && !graph.kernels[launch->kernel].summary->why_collective.empty());
        if (sequence && sequence->partials) excluded.insert(*sequence->partials);
        if (sequence && sequence->arrivals) excluded.insert(*sequence->arrivals);
        if (const auto* tiling = std::get_if<Tiling>(&inner.work)) {
            for (const auto& [source, destination] : tiling->homes) excluded.insert({source, destination});
        }
        if (launch) exclude_roundabout(node, *launch->footprint, excluded);
    });
    for (const ir::Effect& effect : node.effects) {
        if (effect.writes && threads_talk) excluded.insert(effect.buffer);
    }
    for (const Hole& hole : wrapper.code.holes) {
        if (hole.kind != Hole::Kind::buffer_table) continue;
        for (const Expr address : hole.values) excluded.insert(graph.exprs[address].index);
    }
    for (size_t i = 0; i < wrapper.code.holes.size(); ++i) {
        if (!is_sound || wrapper.code.holes[i].kind != Hole::Kind::buffer) continue;
        const BufferId id = graph.exprs[wrapper.code.holes[i].values[0]].index;
        const Buffer& buffer = graph.buffers[id];
        wrapper.is_restricted[i] =
            buffer.kind != BufferKind::variable && !excluded.contains(id) && (buffer.read_only || !waits(node));
    }
}

void write_guard(Code& code, const Node& node) {
    std::set<uint32_t> own_conditions;
    for_each_within(node, [&](const Node& inner) {
        if (const auto* conditional = std::get_if<Conditional>(&inner.work))
            own_conditions.insert(conditional->condition);
    });
    code.line("if (!{}) {{", code.value(*node.guard));
    for_each_within(node, [&](const Node& inner) {
        const auto* assign = std::get_if<Assign>(&inner.work);
        for (size_t i = 0; assign && i < assign->decisions.size(); ++i) {
            if (own_conditions.contains(assign->decisions[i].condition)) continue;
            code.line("if (blockIdx.x == 0 && threadIdx.x == 0) {}",
                      decision_statement(code, assign->decisions[i], "false"));
        }
    });
    code.line("return;");
    code.line("}}");
}

/// The runtime would disable a node whose grid is empty.
void start_even_if_empty(Wrapper& wrapper, const Shape& shape) {
    ExprPool& exprs = wrapper.code.graph.exprs;
    const Expr is_empty = exprs.binary(Op::equal, block_count(wrapper.code.graph, shape), exprs.integer(0));
    if (exprs.as_integer(is_empty) == 0) return;
    for (Expr& blocks : wrapper.grid) blocks = exprs.select(is_empty, exprs.integer(1), blocks);
    wrapper.code.line("if ({}) return;", wrapper.code.value(is_empty));
}

}  // namespace

Wrapper wrap(Graph& graph, const Pointers& pointers, const Node& node) {
    const Shape shape = shape_of(graph, node);
    Wrapper wrapper{
        .code = Code(graph), .grid = shape.grid, .block = shape.block, .shared_bytes = dynamic_shared_bytes(node)};
    wrapper.attributes = node.blocks_to_hold == 0
                             ? fmt::format("__launch_bounds__({})", shape.threads())
                             : fmt::format("__launch_bounds__({}, {})", shape.threads(), node.blocks_to_hold);
    if (const Sequence* resident = resident_sequence(node)) {
        wrapper.cooperative = wrapper.fit_to_device = resident->scope == Scope::grid;
        if (resident->scope == Scope::cluster) wrapper.cluster_blocks = *graph.exprs.as_integer(shape.grid[0]);
    }
    if (const auto* launch = std::get_if<Launch>(&node.work)) {
        const KernelRef& kernel = graph.kernels[launch->kernel];
        wrapper.cooperative = kernel.summary->synchronises_grid;
        if (kernel.kernel->min_blocks != 0)
            wrapper.attributes =
                fmt::format("__launch_bounds__({}, {})", kernel.kernel->max_threads, kernel.kernel->min_blocks);
        if (kernel.kernel->cluster)
            wrapper.attributes += fmt::format(" __cluster_dims__({})", fmt::join(*kernel.kernel->cluster, ", "));
    }

    // Every thread waits, and first of all, or this node's successors would lose their order too.
    if (node.releases_early)
        wrapper.code.add_line(R"(asm volatile("griddepcontrol.launch_dependents;" ::: "memory");)");
    if (waits(node)) wrapper.code.add_line(R"(asm volatile("griddepcontrol.wait;" ::: "memory");)");
    if (node.guard) write_guard(wrapper.code, node);
    if (node.always_starts) start_even_if_empty(wrapper, shape);
    wrapper.code.runs_backwards = node.runs_backwards;
    write_node(wrapper.code, node, {.threads = shape.threads()});

    if (!wrapper.code.bodies.empty()) wrapper.unit = graph.kernels[*wrapper.code.bodies.begin()].unit;
    wrapper.is_restricted.resize(wrapper.code.holes.size());
    if (graph.settings.level >= 2) restrict_buffers(graph, pointers, node, wrapper);
    return wrapper;
}

}  // namespace cgc::emit
