#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/plan/flags.hpp"
#include "compiler/plan/search.hpp"
#include "compiler/plan/storage.hpp"

namespace cgc::plan {
namespace {

using namespace ir;
using Effects = std::vector<Effect>;

/// In a resident sequence, a barrier stands wherever a step conflicts with one since the last barrier.
class ResidentBarriers {
public:
    ResidentBarriers(const Graph& graph, const Sequence& resident) : graph_(graph), resident_(resident) {}

    /// Those that the last step, a loop, may alternate. Afterwards: those that it must.
    std::set<BufferId> flags;

    /// Gives whether every path through the steps has a barrier.
    bool place(Body& steps) {
        bool has_barrier = false;
        for (Node& step : std::exchange(steps.nodes, {})) {
            auto* conditional = std::get_if<Conditional>(&step.work);
            const Effects effects = effects_of(step);
            // A loop's trips start with nothing pending that its body could conflict with.
            if (!conditional || conditional->is_loop) has_barrier |= separate(steps, effects);
            if (conditional) {
                place_within(*conditional);
            } else if (const std::optional<Effects> rest = effects_after_own_barrier(graph_, resident_, step)) {
                pending_ = *rest;
                has_barrier = true;
            } else {
                add_new(pending_, effects);
            }
            steps.nodes.push_back(std::move(step));
        }
        return has_barrier;
    }

private:
    /// Those of a loop's or a branch's steps, one by one as the verifier sees them.
    Effects effects_of(const Node& step) const {
        const auto* conditional = std::get_if<Conditional>(&step.work);
        if (!conditional) return effects_in_memory(graph_, resident_, step);
        Effects effects;
        for (const Body& body : conditional->bodies) {
            for (const Node& inner : body.nodes) add_new(effects, effects_of(inner));
        }
        return effects;
    }

    bool separate(Body& steps, const Effects& next) {
        if (!find_conflict(pending_, next).first) return false;
        steps.nodes.push_back({Barrier{}});
        pending_.clear();
        return true;
    }

    void place_within(Conditional& conditional) {
        const Effects before = pending_;
        Effects after = conditional.is_loop ? before : Effects{};
        for (Body& body : conditional.bodies) {
            const Effects next_trip = first_effects(body);
            pending_ = before;
            const bool is_outermost = ++depth_ == 1;
            const bool has_barrier = place(body);
            --depth_;
            if (conditional.is_loop && !(is_outermost && flags_spare_a_barrier(has_barrier, next_trip)))
                separate(body, next_trip);
            add_new(after, pending_);
        }
        pending_ = after;
    }

    /// A barrier within each trip parts a flag's uses from those of the trip after next.
    bool flags_spare_a_barrier(bool has_barrier, Effects next_trip) {
        const bool needs_barrier = find_conflict(pending_, next_trip).first != nullptr;
        std::erase_if(next_trip, [&](const Effect& effect) { return flags.contains(effect.buffer); });
        if (!has_barrier || !needs_barrier || find_conflict(pending_, next_trip).first) flags.clear();
        return !flags.empty();
    }

    /// All that a trip may do before its first certain barrier.
    Effects first_effects(const Body& body) const {
        Effects effects;
        bool is_straight = true;
        for (const Node& step : body.nodes) {
            const Effects own = effects_of(step);
            is_straight &= !std::holds_alternative<Conditional>(step.work);
            if (is_straight && find_conflict(effects, own).first) break;
            add_new(effects, own);
        }
        return effects;
    }

    const Graph& graph_;
    const Sequence& resident_;
    Effects pending_;  ///< Since the last barrier.
    int depth_ = 0;    ///< In loops and branches.
};

void place_in_resident(Graph& graph, Node& node, std::set<BufferId> flags, BodyId home) {
    Sequence& resident = *resident_sequence(node);
    ResidentBarriers barriers(graph, resident);
    barriers.flags = std::move(flags);
    const bool has_barrier = barriers.place(resident.steps);
    for (const BufferId flag : barriers.flags) {
        const Buffer& first = graph.buffers[flag];
        std::get<Conditional>(resident.steps.nodes.back().work).spares[flag] = add_scratch(
            graph, node, {.name = first.name, .bytes = first.bytes, .element_size = first.element_size, .home = home});
        ++graph.statistics["flags that trips use in turn"];
    }
    // All threads load the scalars first, and one stores them last.
    if (!has_barrier && !resident.scalars.empty()) resident.steps.nodes.push_back({Barrier{}});
}

}  // namespace

void place_barriers(Graph& graph) {
    const Pointers pointers(graph);
    std::map<const Node*, std::pair<const Body*, size_t>> places;
    for_each_body(graph.body, [&](const Body& body) {
        for (size_t position = 0; position < body.nodes.size(); ++position) {
            if (resident_sequence(body.nodes[position])) places[&body.nodes[position]] = {&body, position};
        }
    });
    for_each_node(graph.body, [&](Node& node) {
        auto* sequence = std::get_if<Sequence>(&node.work);
        if (!sequence || sequence->scope == Scope::thread || sequence->scope == Scope::brick) return;
        std::vector<Node>& steps = sequence->steps.nodes;
        if (sequence->is_resident) {
            sequence->scalars = find_scalars(graph, pointers, *sequence);
            // One in another plan is in no list of its own.
            const auto [body, position] = places[&node];
            return place_in_resident(graph, node,
                                     body ? find_flags(graph, pointers, *body, position) : std::set<BufferId>(),
                                     body ? body->id : 0);
        }
        // Steps meet in tiles and in their kernels' own shared memory, neither of which is among the effects.
        const bool copies_tiles = !std::ranges::all_of(sequence->storage, &Storage::is_private);
        for (Node& step : std::exchange(steps, {})) {
            if (copies_tiles || !steps.empty()) steps.push_back({Barrier{}});
            steps.push_back(std::move(step));
        }
        if (copies_tiles) steps.push_back({Barrier{}});
    });
    refresh_conditionals(graph);
}

}  // namespace cgc::plan
