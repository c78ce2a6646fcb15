#include "compiler/ir/walk.hpp"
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
            place(body);
            if (conditional.is_loop) separate(body, next_trip);
            add_new(after, pending_);
        }
        pending_ = after;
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
};

}  // namespace

void place_barriers(Graph& graph) {
    const Pointers pointers(graph);
    for_each_node(graph.body, [&](Node& node) {
        auto* sequence = std::get_if<Sequence>(&node.work);
        if (!sequence || sequence->scope == Scope::thread || sequence->scope == Scope::brick) return;
        std::vector<Node>& steps = sequence->steps.nodes;
        if (sequence->is_resident) {
            sequence->scalars = find_scalars(graph, pointers, *sequence);
            // All threads load the scalars first, and one stores them last.
            if (!ResidentBarriers(graph, *sequence).place(sequence->steps) && !sequence->scalars.empty())
                steps.push_back({Barrier{}});
            return;
        }
        // Steps meet in tiles and in their kernels' own shared memory, neither of which is among the effects.
        const bool copies_tiles = !std::ranges::all_of(sequence->storage, &Storage::is_private);
        for (Node& step : std::exchange(steps, {})) {
            if (copies_tiles || !steps.empty()) steps.push_back({Barrier{}});
            steps.push_back(std::move(step));
        }
        if (copies_tiles) steps.push_back({Barrier{}});
    });
}

}  // namespace cgc::plan
