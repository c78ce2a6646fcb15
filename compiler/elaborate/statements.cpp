// Statements in sequence, and control flow other than loops.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"

namespace cgc::elaborate {
namespace {

constexpr uint64_t step_limit = 10'000'000;
constexpr uint64_t steps_of_a_record = 10;
constexpr size_t error_limit = 20;

}  // namespace

void Elaborator::count_step() {
    // What is kept counts too, which bounds the memory.
    const uint64_t kept = exprs_.size() + steps_of_a_record * (builder_.graph.buffers.size() + plans_.calls.size());
    if (++steps_ + kept > step_limit)
        throw LimitReached{
            {builder_.origin.range, "compile-time evaluation takes more than the limit of 10 million steps"}};
}

Cells Elaborator::copy_cells() {
    steps_ += variables().cells.size() / cells_in_a_step;
    return variables().cells;
}

void Elaborator::report(const Rejection& rejection) {
    ++failures_;
    for (Diagnostic diagnostic : rejection.diagnostics) {
        const auto repeats = [&](const Diagnostic& earlier) { return earlier.range == diagnostic.range; };
        if (errors_.size() >= error_limit || (diagnostic.range.file != 0 && std::ranges::any_of(errors_, repeats)))
            continue;
        for (const Frame* frame = frame_; frame->caller && diagnostic.notes.size() < most_notes; frame = frame->caller)
            diagnostic.notes.push_back({frame->call, fmt::format("in this call of '{}'", frame->callable.name().text)});
        errors_.push_back(std::move(diagnostic));
    }
}

Flow Elaborator::execute(const Node& statement) {
    const ScopedValue where(builder_.origin.range, range(statement));
    const ScopedValue depth(statement_depth_, statement_depth_ + 1);
    const ScopedValue full(full_expression_, nullptr);
    if (statement_depth_ > syntax::nesting_limit)
        throw LimitReached{{range(statement), "with calls inlined, nesting is deeper than the limit of 256 levels"}};
    count_step();
    try {
        return dispatch(statement);
    } catch (const Rejection& rejection) {
        report(rejection);
        return falls_through();
    }
}

Flow Elaborator::dispatch(const Node& statement) {
    switch (statement.kind) {
        case Kind::block: return scoped(statement);
        case Kind::jump: return jump(syntax::Jump(statement));
        case Kind::labelled: return labelled(syntax::Labelled(statement));
        case Kind::for_loop:
        case Kind::while_loop:
        case Kind::do_loop: return loop(statement);
        case Kind::if_else: {
            const syntax::IfElse choice(statement);
            Expr decision = condition(choice.condition);
            return branch(
                decision, false, range(choice.condition), [&] { return scoped(choice.if_true); },
                [&] { return choice.if_false ? scoped(*choice.if_false) : falls_through(); });
        }
        case Kind::variables: declare(statement); break;
        case Kind::forall: forall(syntax::Forall(statement)); break;
        case Kind::launch: {
            const syntax::Launch written(statement);
            const ScopedValue after(builder_.origin.after, marks_to_follow(written.after));
            launch(statement);
            break;
        }
        default: {
            const syntax::ExpressionStatement written(statement);
            const ScopedValue after(builder_.origin.after, marks_to_follow(written.after));
            discard(written.expression);
        }
    }
    return falls_through();
}

Flow Elaborator::sequence(Nodes statements) {
    const size_t first_cell = variables().cells.size();
    Flow flow = falls_through();
    for (auto next = statements.begin(); next != statements.end() && flow.falls_through != builder_.never;) {
        // The statements up to the next possible jump share one guard.
        then(flow, [&] {
            Flow run = falls_through();
            while (next != statements.end() && run.falls_through == builder_.always) {
                const ScopedValue where(builder_.origin.range, range(*next));
                variables().begin_statement(*next);
                run = execute(*next++);
            }
            return run;
        });
    }
    if (has_host_objects(first_cell)) then(flow, [&] { return destroy_host_objects(first_cell), falls_through(); });
    return flow;
}

Flow Elaborator::scoped(const Node& statement) {
    const Variables::Scope scope(variables());
    if (statement.kind == Kind::block) return sequence(statement.children);
    return statement.kind == Kind::variables ? sequence({&statement, 1}) : execute(statement);
}

Flow Elaborator::jump(const syntax::Jump& statement) {
    const std::string_view word = statement.keyword.text;
    Flow flow{builder_.never};
    if (word == "return") {
        destroy_host_objects(0);
        frame_->host_states_at_returns.push_back(variables().host_state());
        flow.returns = builder_.always;
    } else {
        if (!frame_->loop_cells) reject(range(statement.keyword), fmt::format("'{}' is not inside a loop", word));
        destroy_host_objects(*frame_->loop_cells);
        const Expr* cells = variables().cells.data();
        (word == "break" ? flow.breaks : flow.continues) = {builder_.always, {cells, cells + *frame_->loop_cells}};
    }
    return flow;
}

Flow Elaborator::labelled(const syntax::Labelled& statement) {
    const uint32_t mark = ++last_mark_;
    const ScopedValue label(builder_.origin.label, std::string(statement.label.text));
    const ScopedValue marks(builder_.origin.marks, builder_.origin.marks);
    builder_.origin.marks.push_back(mark);
    Flow flow = execute(statement.statement);

    // A run under device control flow may not happen, which leaves an earlier one the latest.
    frame_->latest_runs[statement.label.text][builder_.position.region->id] = mark;
    return flow;
}

std::vector<uint32_t> Elaborator::marks_to_follow(Nodes after) {
    std::vector<uint32_t> marks = builder_.origin.after;
    for (const Node& label : after) {
        if (!frame_->labels.contains(label.text)) {
            std::vector<std::string> names;
            names.reserve(frame_->labels.size());
            for (const auto& [known, statement] : frame_->labels) names.emplace_back(known);
            reject(range(label),
                   fmt::format("this graph has no label '{}'{}", label.text, did_you_mean(label.text, names)));
        }
        for (const auto& [region, mark] : frame_->latest_runs[label.text]) marks.push_back(mark);
    }
    return marks;
}

Elaborator::Arm Elaborator::run_arm(Expr condition, SourceRange where, const Action& action) {
    Arm arm;
    arm.region = builder_.write_arm(condition, where, [&] { arm.flow = action(); });
    return arm;
}

Flow Elaborator::branch(Expr& condition, bool chooses_value, SourceRange where, const Action& if_true,
                        const Action& if_false) {
    if (const std::optional<int64_t> decided = exprs_.as_integer(condition))
        return *decided != 0 ? if_true() : if_false();

    const auto run = [&](Expr taken, const Action& action) {
        const ScopedValue cells(variables().cells, copy_cells());
        Arm arm = run_arm(taken, where, action);
        arm.cells = std::move(variables().cells);
        return arm;
    };
    Arm yes = run(condition, if_true), no = run(exprs_.logical_not(condition), if_false);
    const bool jumps = yes.flow.falls_through != builder_.always || no.flow.falls_through != builder_.always;
    const bool has_work = !yes.region.nodes.empty() || !no.region.nodes.empty();

    const bool changes_cells = yes.cells != no.cells;

    const Expr original = condition;
    ir::Assign decision;
    if (jumps || changes_cells || (has_work && chooses_value))
        condition = builder_.stabilise_condition(condition, decision);
    builder_.emit_if(original, std::move(decision), std::move(yes.region), std::move(no.region));

    if (!changes_cells || yes.flow.falls_through == builder_.never) {
        variables().cells = std::move(no.cells);
    } else if (no.flow.falls_through == builder_.never) {
        variables().cells = std::move(yes.cells);
    } else {
        variables().cells = variables().merge(condition, yes.cells, std::move(no.cells));
    }
    Flow flow{exprs_.select(condition, yes.flow.falls_through, no.flow.falls_through),
              either(condition, std::move(yes.flow.breaks), std::move(no.flow.breaks)),
              either(condition, std::move(yes.flow.continues), std::move(no.flow.continues)),
              exprs_.select(condition, yes.flow.returns, no.flow.returns)};
    shorten(flow);
    return flow;
}

Flow::Jump Elaborator::either(Expr condition, Flow::Jump if_true, Flow::Jump if_false) {
    const Expr jumps = exprs_.select(condition, if_true.condition, if_false.condition);
    if (if_true.condition == builder_.never) return {jumps, std::move(if_false.cells)};
    if (if_false.condition == builder_.never) return {jumps, std::move(if_true.cells)};
    return {jumps, variables().merge(condition, if_true.cells, std::move(if_false.cells))};
}

void Elaborator::shorten(Flow& flow) {
    ir::Assign assign;
    for (Expr* condition : {&flow.falls_through, &flow.breaks.condition, &flow.continues.condition, &flow.returns})
        *condition = builder_.stabilise_condition(*condition, assign);
    if (!assign.stores.empty()) builder_.emit(std::move(assign), "assign");
}

void Elaborator::then(Flow& flow, const Action& action) {
    const Expr is_live = flow.falls_through;
    if (is_live == builder_.never) return;
    if (is_live == builder_.always) {
        flow = action();
        return;
    }
    // The paths that have jumped keep their own cells, so there is nothing to merge.
    Arm arm = run_arm(is_live, builder_.origin.range, action);
    builder_.emit_if(is_live, {}, std::move(arm.region), builder_.new_region());
    flow = {exprs_.logical_and(is_live, arm.flow.falls_through),
            arm.flow.breaks.condition == builder_.never
                ? std::move(flow.breaks)
                : either(is_live, std::move(arm.flow.breaks), std::move(flow.breaks)),
            arm.flow.continues.condition == builder_.never
                ? std::move(flow.continues)
                : either(is_live, std::move(arm.flow.continues), std::move(flow.continues)),
            arm.flow.returns == builder_.never ? flow.returns : exprs_.select(is_live, arm.flow.returns, flow.returns)};
    shorten(flow);
}

void Elaborator::land(Flow& flow, Flow::Jump& jump) {
    if (jump.condition == builder_.never) return;
    Cells& cells = variables().cells;
    cells = flow.falls_through == builder_.never ? std::move(jump.cells)
                                                 : variables().merge(jump.condition, jump.cells, cells);
    jump = {};
    flow.falls_through = exprs_.logical_not(exprs_.logical_or(flow.breaks.condition, flow.returns));
}

}  // namespace cgc::elaborate
