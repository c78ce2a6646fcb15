// A host loop is unrolled or runs on the device, by the same plan as a graph's: see LoopPlan.
#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/ir/walk.hpp"

namespace cgc::elaborate::host {
namespace {

/// A loop that only computes, such as one that finds the next power of two, gives a value that is known at launch if
/// its bounds end it within this many trips.
constexpr size_t computing_trips = 64;
constexpr size_t guarded_trips = 1024;
/// A loop that has been unrolled this often is expected to be again.
constexpr uint32_t trusted_runs = 64;

bool has_node(const ir::Body& body, llvm::function_ref<bool(const ir::Node&)> test) {
    bool is_found = false;
    ir::for_each_node(body, [&](const ir::Node& node) { is_found |= test(node); });
    return is_found;
}

bool is_conditional(const ir::Node& node) { return std::holds_alternative<ir::Conditional>(node.work); }

}  // namespace

Evaluator::Exits Evaluator::run_loop(Block header) {
    LoopPlan& plan = plans_.loops[{header, frame_->path}];
    ChangingScalars changing;
    const Builder::Checkpoint checkpoint = builder_.checkpoint();
    // A copy makes the first write to each object copy that too, which an inner loop can't afford. Without one, a
    // change of plan starts the whole graph again.
    uint32_t& runs = plans_.unrolled_runs[&plan];
    const bool is_trusted = runs == trusted_runs;
    const Memory before = is_trusted ? Memory() : memory;
    const size_t configurations = configurations_.size();
    const SourceRange range = where();
    while (true) {
        try {
            const bool unrolls = plan.mode == LoopPlan::Mode::try_unrolling || plan.mode == LoopPlan::Mode::must_unroll;
            if (!unrolls) return roll(header, plan, changing);
            Exits exits = unroll(header, plan);
            if (runs < trusted_runs) ++runs;
            return exits;
        } catch (const Retry& retry) {
            if (retry.loop != &plan) throw;
            runs = UINT32_MAX;
            if (is_trusted) throw Retry{};
        } catch (LimitReached& limit) {
            if (plan.mode == LoopPlan::Mode::must_unroll && limit.diagnostic.notes.empty())
                limit.diagnostic.notes.push_back(plan.reason);
            throw;
        }
        builder_.roll_back(checkpoint);
        memory = before;
        configurations_.resize(configurations);
        builder_.origin.range = range;
    }
}

Evaluator::Exits Evaluator::unroll(Block header, LoopPlan& plan) {
    const size_t nodes = builder_.node_count();
    size_t guarded = 0;
    Exits exits = run_block(header);
    while (true) {
        const auto again = std::ranges::find(exits, header, &Exit::target);
        if (again == exits.end()) return exits;
        guarded += exits.size() > 1 ? 1 : 0;
        const size_t added = builder_.node_count() - nodes;
        if (plan.mode == LoopPlan::Mode::must_unroll) {
            if (guarded > guarded_trips) plan.change(LoopPlan::Mode::cannot_unroll);
        } else if (added > LoopPlan::unrolled_nodes || guarded > computing_trips ||
                   (guarded > 0 && (added > 0 || exprs_.known(again->condition) == Known::device))) {
            plan.change(LoopPlan::Mode::roll);
        }
        try {
            go_on(exits, header, [&] { return run_block(header); });
        } catch (const Rejection&) {
            // This trip may be one that no launch makes.
            if (guarded == 0 || plan.mode == LoopPlan::Mode::must_unroll) throw;
            plan.change(LoopPlan::Mode::roll);
        }
    }
}

Evaluator::Exits Evaluator::roll(Block header, LoopPlan& plan, ChangingScalars& changing) {
    const SourceRange range = where();
    const Builder::Checkpoint checkpoint = builder_.checkpoint();
    const Memory entry = memory;
    const uint64_t accesses = device_accesses_;
    CarriedMemory carried(builder_, space_, changing, entry, range, &plan);
    const uint32_t decision = builder_.graph.condition_count++;
    ir::Assign before{{}, {{decision, builder_.always}}};
    ir::Conditional conditional{decision, true, {builder_.new_region()}};
    ir::Body& body = conditional.bodies.front();
    Exits exits;
    bool repeats = false;
    {
        const Control control{range, builder_.always, &plan, builder_.position.control};
        const ScopedValue position(builder_.position, {&body, body.id, builder_.position.path, &control});
        memory = carried.top();
        exits = run_block(header);
        const auto back = std::ranges::find(exits, header, &Exit::target);
        repeats = back != exits.end();
        if (repeats) {
            Exit again = std::move(*back);
            exits.erase(back);
            if (carried.learn(again.memory)) throw Retry{&plan};
            if (exits.empty()) reject(range, "this loop never ends");

            // A failed check may be all that would have ended the loop.
            const Expr fails =
                exprs_.logical_and(again.condition, exprs_.convert(failed_check(again.memory), ScalarType::boolean));
            if (fails != builder_.never) {
                again.condition = exprs_.logical_and(again.condition, exprs_.logical_not(fails));
                Exit stopped{exits.front().target, builder_.always, exits.front().memory};
                space_.change(stopped.memory, check_object).contents.write(exprs_, 0, failed_check(again.memory));
                join(exits, fails, std::move(stopped));
            }
            carried.note_reads(body);
            for (Exit& exit : exits) {
                exit.memory = carried.after_loop(exit.memory, exit.condition);
                exit.condition =
                    exits.size() == 1 ? builder_.always : carried.after_loop(exit.condition, builder_.always);
            }
            ir::Assign after{{}, {{decision, again.condition}}};
            conditional.trip_count = carried.finish(again.condition, has_node(body, is_conditional), before, after);
            builder_.origin.range = range;
            builder_.emit(std::move(after), "decide");
        }
    }
    if (!repeats) {
        builder_.roll_back(checkpoint);
        memory = entry;
        return run_block(header);
    }
    const auto is_parallel = [](const ir::Node& node) {
        return !is_conditional(node) && !std::holds_alternative<ir::Assign>(node.work);
    };
    if (device_accesses_ != accesses && !has_node(body, is_parallel))
        warn(range,
             "this loop over an array runs on one thread of the device, which is slow if it is long; make it a "
             "kernel, or leave it out of the graph");
    builder_.emit(std::move(before), "decide");
    builder_.emit(std::move(conditional), "while");
    return exits;
}

}  // namespace cgc::elaborate::host
