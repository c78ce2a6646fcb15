// A loop is first unrolled. If that goes badly it is tried again as a loop on the device, and if something then
// needs one of its values early, unrolled once more: see LoopPlan.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "compiler/elaborate/counters.hpp"
#include "compiler/elaborate/elaborator.hpp"
#include "compiler/elaborate/host_code/carried_memory.hpp"

namespace cgc::elaborate {
namespace {

/// A loop that only a jump on the device ends must not be unrolled for ever.
constexpr size_t guarded_trips = 4096;
/// Proving that a loop never ends costs a few trips, so it is tried only on one that has taken this many trips and
/// steps.
constexpr uint64_t suspect_trips = 8, suspect_steps = 50'000;

/// A leaf of a variable that a slot carries from trip to trip.
struct Carried {
    size_t cell;
    Expr slot;
    Expr first;
    Expr current;  ///< At the top of a trip.
    Expr next;
};

/// Notices when the variables come back to values that they have had, by Brent's method.
class CycleFinder {
public:
    /// Call after each trip, with the number of trips so far.
    bool repeats(uint64_t trips, const Cells& cells) {
        // Where there are many cells, every few trips will do: a cycle is also a cycle of those.
        const uint64_t period = 1 + cells.size() / cells_in_a_step;
        if (trips % period != 0) return false;
        if (earlier_ == cells) return true;
        if (std::has_single_bit(trips / period)) earlier_ = cells;
        return false;
    }

private:
    std::optional<Cells> earlier_;
};

[[noreturn]] void reject_endless(SourceRange header) { reject(header, "this loop never ends"); }

}  // namespace

struct Elaborator::Loop : syntax::Loop {
    LoopPlan& plan;
    SourceRange header;
    host::ChangingScalars& changing;  ///< In the host's memory.
};

Elaborator::Snapshot Elaborator::snapshot() {
    return {builder_.checkpoint(), copy_cells(), frame_->latest_runs, errors_.size(), failures_};
}

void Elaborator::restore(const Snapshot& earlier) {
    builder_.roll_back(earlier.checkpoint);
    variables().cells = earlier.cells;
    frame_->latest_runs = earlier.latest_runs;
    errors_.resize(earlier.errors);
    failures_ = earlier.failures;
}

Flow Elaborator::loop(const Node& statement) {
    const Variables::Scope scope(variables());
    const syntax::Loop written(statement);
    host::ChangingScalars changing;
    const size_t first_cell = variables().cells.size();
    const Loop loop{written, plans_.loops[{&statement, frame_->path}],
                    range(written.condition ? *written.condition : statement), changing};
    if (loop.start) {
        variables().begin_statement(*loop.start);
        execute(*loop.start);
        if (has_host_objects(first_cell))
            reject(range(*loop.start), "declare an object of a host class before the loop");
    }
    // The loop's own variables are spilled here, and the enclosing scope's before the statement.
    variables().begin_statement(statement);

    const ScopedValue loop_cells(frame_->loop_cells, variables().cells.size());
    const bool tests_first = loop.condition && statement.kind != Kind::do_loop;
    const Expr enters = tests_first ? condition(*loop.condition) : builder_.always;
    if (enters == builder_.never) return falls_through();
    const Snapshot before = snapshot();
    while (true) {
        try {
            const bool unrolls =
                loop.plan.mode == LoopPlan::Mode::try_unrolling || loop.plan.mode == LoopPlan::Mode::must_unroll;
            return unrolls && enters == builder_.always ? unroll(loop) : roll(loop, enters);
        } catch (const Retry& retry) {
            if (retry.loop != &loop.plan) throw;
        } catch (LimitReached& limit) {
            if (loop.plan.mode == LoopPlan::Mode::must_unroll && limit.diagnostic.notes.empty())
                limit.diagnostic.notes.push_back(loop.plan.reason);
            throw;
        }
        restore(before);
    }
}

Flow Elaborator::trip(const Loop& loop, Expr& again) {
    count_step();
    Flow flow = scoped(loop.body);
    land(flow, flow.continues);
    again = builder_.never;
    then(flow, [&] {
        // An error here may come from a value that a later attempt will carry, so this attempt must finish.
        try {
            if (loop.step) discard(*loop.step);
            again = loop.condition ? condition(*loop.condition) : builder_.always;
        } catch (const Rejection& rejection) {
            report(rejection);
        }
        return falls_through();
    });
    return flow;
}

Flow Elaborator::unroll(const Loop& loop) {
    const bool must_unroll = loop.plan.mode == LoopPlan::Mode::must_unroll;
    const size_t nodes = builder_.node_count(), failures = failures_;
    const uint64_t steps = steps_;
    size_t guarded = 0;
    CycleFinder cycle;
    Flow flow = falls_through();
    for (uint64_t trips = 1;; ++trips) {
        Expr again;
        then(flow, [&] { return trip(loop, again); });
        if (again == builder_.never || failures_ != failures) break;

        const bool may_have_jumped = flow.falls_through != builder_.always;
        if (!must_unroll) {
            if (again != builder_.always || may_have_jumped || builder_.node_count() - nodes > LoopPlan::unrolled_nodes)
                loop.plan.change(LoopPlan::Mode::roll);
        } else if (again != builder_.always) {
            builder_.try_unrolling_for(again, loop.plan.reason);
            loop.plan.change(LoopPlan::Mode::cannot_unroll);
        } else if (may_have_jumped && ++guarded > guarded_trips) {
            loop.plan.change(LoopPlan::Mode::cannot_unroll);
        }
        if (may_have_jumped) continue;
        const bool is_suspect = std::has_single_bit(trips) && trips >= suspect_trips && steps_ - steps >= suspect_steps;
        if (cycle.repeats(trips, variables().cells) || (is_suspect && proves_endless(loop)))
            reject_endless(loop.header);
    }
    land(flow, flow.breaks);
    return flow;
}

/// Rolls the rest of the loop, since that follows every trip at once, and then forgets it.
bool Elaborator::proves_endless(const Loop& loop) {
    if (is_proving_endless_ || builder_.has_late_spill) return false;
    const ScopedValue proving(is_proving_endless_, true);
    const ScopedValue steps(steps_, steps_);
    const ScopedValue spills(plans_.spills, plans_.spills);
    const ScopedValue late_spill(builder_.has_late_spill, false);
    const auto plans = plans_.loops;
    const Snapshot before = snapshot();

    LoopPlan trial{.mode = LoopPlan::Mode::cannot_unroll};
    host::ChangingScalars changing;
    std::optional<bool> is_endless;
    while (!is_endless.has_value()) {
        try {
            roll({loop, trial, loop.header, changing}, builder_.always);
            is_endless = false;
        } catch (const Retry& retry) {
            if (retry.loop != &trial) is_endless = false;
        } catch (const LimitReached&) {
            is_endless = false;
        } catch (const Rejection&) {
            // The trip's own errors are reported, not thrown.
            is_endless = true;
        }
        restore(before);
    }
    // One by one, since the loops that are running refer to theirs.
    for (auto& [key, plan] : plans_.loops) plan = plans.contains(key) ? plans.at(key) : LoopPlan{};
    return *is_endless && !builder_.has_late_spill;
}

Flow Elaborator::roll(const Loop& loop, Expr enters) {
    Cells& cells = variables().cells;
    LoopPlan* const unrollable = enters == builder_.always ? &loop.plan : nullptr;
    const uint32_t decision = builder_.graph.condition_count++;
    ir::Assign before{{}, {{decision, enters}}};

    std::vector<Carried> carried;
    for (const Variable& variable : variables().all()) {
        for (size_t leaf = 0; leaf < variable.leaves && cells[variable.cell] == unset; ++leaf) {
            if (!loop.plan.carried.contains({variable.name, leaf})) continue;
            const size_t cell = variable.cell + 1 + leaf;
            const ScalarType type =
                cells[cell] != unset ? exprs_.type(cells[cell]) : kernels::leaves(*variable.type)[leaf].type;
            const Note note{
                loop.header,
                fmt::format("it depends on '{}', which changes in this loop, and the loop runs on the device",
                            variable.name->text)};
            const Expr slot = builder_.add_slot(type, {note, {enters}, unrollable});
            builder_.graph.buffers.back().name = variable.name->text;
            carried.push_back({cell, slot, cells[cell], exprs_.load(slot, type)});
            if (cells[cell] != unset) {
                before.stores.push_back({slot, cells[cell]});
                builder_.provenance(slot).sources.push_back(cells[cell]);
            }
            cells[cell] = carried.back().current;
        }
    }
    std::optional<Expr> returned;
    if (loop.plan.returns) {
        returned = builder_.add_slot(ScalarType::boolean,
                                     {{loop.header, "it depends on whether this loop returns"}, {enters}, unrollable});
        before.stores.push_back({*returned, builder_.never});
    }
    host::CarriedMemory carried_memory(builder_, host_space_, loop.changing, host_memory(), loop.header, unrollable);
    if (!loop.changing.by_place.empty()) variables().host_state() = host_space_.add_state(carried_memory.top());

    const Cells top = cells;
    const size_t failures = failures_;
    ir::Conditional conditional{decision, true, {builder_.new_region()}};
    {
        ir::Body& body = conditional.bodies.front();
        const Control control{loop.header, enters, unrollable, builder_.position.control};
        const Expr path = exprs_.logical_and(builder_.position.path, builder_.implied_at_launch(enters));
        const ScopedValue position(builder_.position, {&body, body.id, path, &control});
        Expr again;
        Flow flow = trip(loop, again);
        again = exprs_.logical_and(flow.falls_through, again);
        land(flow, flow.breaks);

        // Each leaf is taken to be the same in every trip, until a trip changes it.
        bool learnt = flow.returns != builder_.never && !std::exchange(loop.plan.returns, true);
        for (const Variable& variable : variables().all()) {
            for (size_t leaf = 0, cell = variable.cell + 1; leaf < variable.leaves; ++leaf, ++cell)
                learnt |= cells[cell] != top[cell] && loop.plan.carried.emplace(variable.name, leaf).second;
        }
        if (carried_memory.learn(host_memory()) || learnt) throw Retry{&loop.plan};
        if (flow.returns != builder_.never && !loop.changing.by_place.empty())
            frame_->host_states_at_returns.push_back(unset);

        bool is_endless = again == builder_.always;
        ir::Assign after{{}, {{decision, again}}};
        for (Carried& leaf : carried) {
            leaf.next = cells[leaf.cell];
            if (leaf.next != leaf.current) after.stores.push_back({leaf.slot, leaf.next});
            std::vector<Expr>& sources = builder_.provenance(leaf.slot).sources;
            sources.insert(sources.end(), {leaf.next, again});
            if (leaf.first == unset) continue;
            carried_memory.check_portable(leaf.first);
            carried_memory.check_portable(leaf.next);
            if (const std::optional<Counter> counter = as_counter(exprs_, leaf.first, leaf.current, leaf.next, again)) {
                if (unrollable) conditional.trip_count = count_trips(*counter);
                is_endless |= misses_limit(*counter);
            }
        }
        carried_memory.read_all();
        carried_memory.finish(again, false, before, after);
        if (is_endless && failures_ == failures) reject_endless(loop.header);
        if (returned) after.stores.push_back({*returned, flow.returns});
        builder_.emit(std::move(after), "decide");
    }
    builder_.emit(std::move(before), "decide");
    builder_.emit(std::move(conditional), "while");
    cells = top;

    Flow flow = falls_through();
    if (returned) flow.returns = exprs_.load(*returned, ScalarType::boolean);
    flow.falls_through = exprs_.logical_not(flow.returns);
    return flow;
}

}  // namespace cgc::elaborate
