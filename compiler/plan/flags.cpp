#include "compiler/plan/flags.hpp"

#include <span>

#include "compiler/ir/plan.hpp"
#include "compiler/ir/walk.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

bool uses(const Node& node, BufferId buffer) { return std::ranges::count(node.effects, buffer, &Effect::buffer) != 0; }

bool resets(Graph& graph, const Node& step, BufferId flag) {
    const auto* assign = std::get_if<Assign>(&step.work);
    const auto fills = [&](const Assign::Store& store) {
        return store.pointer == graph.exprs.address(flag) &&
               std::cmp_equal(format::size_of(graph.exprs.type(store.value)), graph.buffers[flag].bytes);
    };
    return assign && std::ranges::any_of(assign->stores, fills) &&
           std::ranges::none_of(step.effects,
                                [&](const Effect& effect) { return effect.buffer == flag && !effect.writes; });
}

/// Whether the loop uses the buffer's address only as a plain argument, or to load or store there.
bool is_only_named(Graph& graph, const Pointers& pointers, const Body& trip, BufferId flag) {
    bool is_plain = true;
    const auto check_pointer = [&](Expr pointer) {
        is_plain &= graph.exprs.split(pointer) || !pointers.addresses_in(pointer).buffers.contains(flag);
    };
    for_each_node(trip, [&](const Node& step) {
        for_each_operand(step, [&](Expr operand) {
            check_pointer(operand);
            for (const Expr load : graph.exprs.find(operand, Op::load)) check_pointer(graph.exprs[load].operands[0]);
        });
        if (const auto* assign = std::get_if<Assign>(&step.work)) {
            for (const Assign::Store& store : assign->stores)
                is_plain &= !pointers.addresses_in(store.value).buffers.contains(flag);
        }
        if (const auto* fill = std::get_if<Fill>(&step.work)) check_pointer(fill->destination);
        if (const auto* launch = std::get_if<Launch>(&step.work))
            is_plain &= !graph.kernels[launch->kernel].kernel->has_grid_constant;
    });
    return is_plain;
}

}  // namespace

std::set<BufferId> find_flags(Graph& graph, const Pointers& pointers, const Body& body, size_t position) {
    const Sequence& resident = *resident_sequence(body.nodes[position]);
    const auto* loop = std::get_if<Conditional>(&resident.steps.nodes.back().work);
    std::set<BufferId> flags, seen;
    if (!loop || !loop->is_loop) return flags;
    const Body& trip = loop->bodies.front();
    for (const Node& step : trip.nodes) {
        for (const Effect& effect : step.effects) {
            const BufferId id = effect.buffer;
            const Buffer& buffer = graph.buffers[id];
            if (seen.insert(id).second && buffer.kind == BufferKind::temporary && !buffer.escapes &&
                (buffer.home == body.id || buffer.home == trip.id) && !resident.scalars.contains(id) &&
                resets(graph, step, id) && is_only_named(graph, pointers, trip, id) &&
                std::ranges::none_of(std::span(body.nodes).subspan(position + 1),
                                     [&](const Node& later) { return uses(later, id); }))
                flags.insert(id);
        }
    }
    return flags;
}

}  // namespace cgc::plan
