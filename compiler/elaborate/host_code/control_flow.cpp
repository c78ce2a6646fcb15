// Blocks and branches. A branch that is known at compile time is followed, and any other becomes the graph's `if`.
#include <fmt/format.h>
#include <llvm/ADT/BreadthFirstIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>

#include "compiler/elaborate/host_code/evaluator.hpp"

namespace cgc::elaborate::host {
namespace {

/// Each value of an edge has this much room in the edge's object.
constexpr uint64_t edge_value_bytes = 64;

/// The decision to enter a loop, if a body holds nothing else but that loop.
ir::Assign::Decision* lone_loop_in(ir::Body& body) {
    if (body.nodes.size() != 2) return nullptr;
    auto* start = std::get_if<ir::Assign>(&body.nodes[0].work);
    auto* loop = std::get_if<ir::Conditional>(&body.nodes[1].work);
    return start && loop && loop->is_loop ? &start->decisions.front() : nullptr;
}

}  // namespace

Evaluator::Exits Evaluator::enter(Block block) {
    if (!frame_->structure.starts_loop(block)) return run_block(block);
    Exits exits = run_loop(block);
    for (const Block next : frame_->structure.loop_followers(block)) go_on(exits, next, [&] { return enter(next); });
    return exits;
}

Evaluator::Exits Evaluator::run_block(Block block) {
    for (const auto& [index, phi] : llvm::enumerate(block->phis())) frame_->registers[&phi] = take_edge_value(index);
    memory.erase(edge_object);
    for (const llvm::Instruction& instruction : llvm::make_range(block->getFirstNonPHIIt(), block->end())) {
        frame_->instruction = &instruction;
        if (frame_->is_users) builder_.origin.range = frame_->unit.range_of(instruction);
        if (!instruction.isTerminator() && !execute(instruction)) return {};
    }
    Exits exits = leave(*block->getTerminator());
    for (const Block next : frame_->structure.followers(block)) go_on(exits, next, [&] { return enter(next); });
    return exits;
}

Evaluator::Exits Evaluator::leave(const llvm::Instruction& terminator) {
    const Block block = terminator.getParent();
    if (const auto* end = llvm::dyn_cast<llvm::ReturnInst>(&terminator))
        return end->getReturnValue() ? exit_to(nullptr, {value_of(*end->getReturnValue())}) : exit_to(nullptr, {});
    if (const auto* choice = llvm::dyn_cast<llvm::SwitchInst>(&terminator)) {
        llvm::SetVector<Block> targets;
        targets.insert_range(successors(block));
        return choose_case(*choice, scalar(*choice->getCondition()), targets.getArrayRef());
    }
    const auto* fork = llvm::dyn_cast<llvm::BranchInst>(&terminator);
    if (!fork) reject_instruction(terminator);
    if (fork->isUnconditional() || fork->getSuccessor(0) == fork->getSuccessor(1))
        return jump(block, fork->getSuccessor(0));
    const Expr condition = scalar(*fork->getCondition());
    for (const unsigned side : {0, 1}) {
        if (exprs_.as_integer(condition) || frame_->structure.can_return(fork->getSuccessor(side))) continue;
        note_stop(fork->getSuccessor(side));
        refuse(side == 0 ? condition : exprs_.logical_not(condition));
        return jump(block, fork->getSuccessor(1 - side));
    }
    return branch(
        condition, [&] { return jump(block, fork->getSuccessor(0)); },
        [&] { return jump(block, fork->getSuccessor(1)); });
}

/// The first target is the default.
Evaluator::Exits Evaluator::choose_case(const llvm::SwitchInst& choice, Expr value, llvm::ArrayRef<Block> targets) {
    const auto take_last = [&] { return jump(choice.getParent(), targets.back()); };
    if (targets.size() == 1) return take_last();
    Expr matches = builder_.never;
    for (const auto& option : choice.cases()) {
        if (option.getCaseSuccessor() != targets.back()) continue;
        const Expr label = exprs_.integer(option.getCaseValue()->getSExtValue(), exprs_.type(value));
        matches = exprs_.logical_or(matches, exprs_.binary(Op::equal, value, label));
    }
    return branch(stable(matches), take_last, [&] { return choose_case(choice, value, targets.drop_back()); });
}

Evaluator::Exits Evaluator::jump(Block from, Block to) {
    if (!frame_->structure.can_return(to)) return note_stop(to), Exits();
    Arguments values;
    for (const llvm::PHINode& phi : to->phis()) values.push_back(value_of(*phi.getIncomingValueForBlock(from)));
    Exits exits = exit_to(to, values);
    if (!frame_->structure.is_deferred(from, to)) go_on(exits, to, [&] { return enter(to); });
    return exits;
}

Evaluator::Exits Evaluator::exit_to(Block target, const Arguments& values) {
    if (!values.empty()) {
        Contents& contents = (memory[edge_object] = std::make_shared<Object>())->contents;
        for (const auto& [index, value] : llvm::enumerate(values))
            contents.write(exprs_, index * edge_value_bytes, edge_value_bytes, value);
    }
    Exits exits;
    exits.push_back({target, builder_.always, std::move(memory)});
    return exits;
}

Bytes Evaluator::take_edge_value(size_t index) {
    const auto edge = memory.find(edge_object);
    return edge == memory.end() ? Bytes()
                                : edge->second->contents.read(exprs_, index * edge_value_bytes, edge_value_bytes);
}

Evaluator::Exits Evaluator::run_arm(Expr condition, ir::Body& body, Action action) {
    const Builder::Checkpoint checkpoint = builder_.checkpoint();
    const ScopedValue range(builder_.origin.range, where());
    Exits exits;
    const std::vector<Expr> configurations = configurations_;
    try {
        body = builder_.write_arm(condition, where(), [&] { exits = action(); });
    } catch (const Fault& fault) {
        stop_ = fault.diagnostics.front();
    }
    if (exits.empty()) {
        body.nodes.clear();
        configurations_ = configurations;
        builder_.roll_back(checkpoint);
    }
    return exits;
}

Evaluator::Exits Evaluator::branch(Expr condition, Action if_true, Action if_false) {
    if (const std::optional<int64_t> decided = exprs_.as_integer(condition))
        return *decided != 0 ? if_true() : if_false();
    // What follows a check that has passed needs no `if`, so a side that is known to stop goes first.
    const Site here = frame_ ? site() : Site();
    if (frame_ && plans_.stop_unless.contains(here)) {
        condition = exprs_.logical_not(condition);
        std::swap(if_true, if_false);
    }
    const Memory before = memory;
    const std::vector<Expr> configurations = configurations_;
    ir::Body yes_body, no_body;
    const Builder::Checkpoint checkpoint = builder_.checkpoint();
    Exits yes = run_arm(condition, yes_body, if_true);
    memory = before;
    configurations_ = configurations;
    if (yes.empty()) return refuse(condition), if_false();
    Exits no = run_arm(exprs_.logical_not(condition), no_body, if_false);
    if (no.empty()) {
        plans_.stop_unless.insert(here);
        builder_.roll_back(checkpoint);
        memory = before;
        return refuse(exprs_.logical_not(condition)), if_true();
    }

    if (builder_.checkpoint().requirements != checkpoint.requirements || !yes_body.nodes.empty() ||
        !no_body.nodes.empty())
        space_.check_known(condition);
    if (ir::Assign::Decision* enters = no_body.nodes.empty() ? lone_loop_in(yes_body) : nullptr) {
        enters->value = exprs_.logical_and(condition, enters->value);
        std::get<ir::Conditional>(yes_body.nodes[1].work).trip_count.reset();
        std::ranges::move(yes_body.nodes, std::back_inserter(builder_.position.region->nodes));
    } else {
        emit_if(condition, std::move(yes_body), std::move(no_body));
    }
    for (Exit& exit : no) exit.condition = exprs_.select(condition, builder_.never, exit.condition);
    for (Exit& exit : yes) join(no, condition, std::move(exit));
    return no;
}

Bytes Evaluator::on_either_side(const std::array<Expr, 3>& choice, uint64_t size,
                                llvm::function_ref<Bytes(Expr)> action) {
    // A null pointer there, or a member of one, would be a fault anyway.
    for (const int side : {1, 2}) {
        if (exprs_.as_integer(choice[side]) && !space_.split(choice[side])) return action(choice[3 - side]);
    }
    std::array<Bytes, 3> results;
    const auto run = [&](int side) { return results[side] = action(choice[side]), exit_to(nullptr, {}); };
    const Expr condition = stable(choice[0]);
    Exits exits = branch(condition, [&] { return run(1); }, [&] { return run(2); });
    memory = std::move(exits.front().memory);
    return choose(condition, results[1], results[2], size);
}

/// Arms that only read device values, as in `a[i] > 0 && b[i] > 0`, need no conditional node.
void Evaluator::emit_if(Expr condition, ir::Body if_true, ir::Body if_false) {
    const auto only_reads = [&](const ir::Node& node) {
        const auto* assign = std::get_if<ir::Assign>(&node.work);
        return assign && assign->decisions.empty() && llvm::all_of(assign->stores, [&](const ir::Assign::Store& store) {
                   return builder_.is_slot(store.pointer);
               });
    };
    if (!llvm::all_of(llvm::concat<ir::Node>(if_true.nodes, if_false.nodes), only_reads))
        return builder_.emit_if(condition, {}, std::move(if_true), std::move(if_false));
    for (ir::Body* arm : {&if_true, &if_false}) {
        const Expr is_taken = arm == &if_true ? condition : exprs_.logical_not(condition);
        for (ir::Node& node : arm->nodes) {
            for (ir::Assign::Store& store : std::get<ir::Assign>(node.work).stores)
                store.value = exprs_.select(is_taken, store.value, exprs_.integer(0, exprs_.type(store.value)));
            builder_.position.region->nodes.push_back(std::move(node));
        }
    }
}

/// Adds a way out that is taken where `condition` holds, and none of `exits` is.
void Evaluator::join(Exits& exits, Expr condition, Exit exit) {
    auto same = std::ranges::find(exits, exit.target, &Exit::target);
    if (same == exits.end()) {
        same = exits.insert(exits.end(), {exit.target, builder_.never, std::move(exit.memory)});
    } else {
        same->memory = space_.merge(condition, exit.memory, same->memory);
    }
    // The others' condition needn't say again that `condition` is false.
    const ir::ExprNode other = exprs_[same->condition];
    const Expr otherwise = same->condition == exprs_.logical_not(condition)           ? builder_.always
                           : other.op == Op::select && other.operands[0] == condition ? other.operands[2]
                                                                                      : same->condition;
    ir::Assign assign;
    same->condition = exprs_.select(condition, exit.condition, otherwise);
    if (!space_.is_unknown(same->condition)) same->condition = builder_.stabilise_condition(same->condition, assign);
    if (!assign.stores.empty()) builder_.emit(std::move(assign), "assign");
}

void Evaluator::go_on(Exits& exits, Block target, Action action) {
    const auto found = std::ranges::find(exits, target, &Exit::target);
    if (found == exits.end()) return;
    const Expr condition = found->condition;
    memory = std::move(found->memory);
    exits.erase(found);
    if (exits.empty()) {
        exits = action();
        return;
    }
    if (condition == builder_.never) return;
    ir::Body body;
    const size_t requirements = builder_.checkpoint().requirements;
    Exits further = run_arm(condition, body, action);
    if (further.empty()) {
        // The paths that stop go on as the others do, and so it is their memory that must record the failure.
        for (Exit& exit : exits) {
            memory = std::move(exit.memory);
            refuse(condition);
            exit.memory = std::move(memory);
        }
        return;
    }
    if (builder_.checkpoint().requirements != requirements || !body.nodes.empty()) space_.check_known(condition);
    emit_if(condition, std::move(body), builder_.new_region());
    for (Exit& exit : further) join(exits, condition, std::move(exit));
}

void Evaluator::note_stop(Block block) {
    std::string said;
    stop_ = {where(), "the host code never returns from here"};
    for (const Block next : llvm::breadth_first(block)) {
        for (const llvm::Instruction& instruction : *next) {
            const auto* called = llvm::dyn_cast<llvm::CallInst>(&instruction);
            if (!called) continue;
            for (const llvm::Use& argument : called->args()) {
                if (llvm::StringRef text; said.empty() && getConstantStringInfo(argument, text)) said = text.trim();
            }
            if (!called->doesNotReturn()) continue;
            const llvm::Function* callee = called->getCalledFunction();
            const bool asserts = callee && callee->getName() == "__assert_fail";
            const SourceRange range = frame_->unit.range_of(instruction);
            stop_ = {range.file != 0 ? range : where(),
                     asserts ? "assertion failed: " + said
                             : "the host code stops here" + (said.empty() ? "" : fmt::format(", saying \"{}\"", said))};
            return;
        }
    }
}

void Evaluator::refuse(Expr condition) {
    const ScopedValue range(builder_.origin.range, stop_.range);
    space_.check_not_hidden(condition);
    if (space_.is_unknown(condition))
        return warn(where(), fmt::format("this check of {} is left out, since a graph can't read that",
                                         space_.describe_unknown(condition)));
    bool is_for_device = exprs_.known(condition) == Known::device;
    for (const Control* control = builder_.position.control; control; control = control->outer)
        is_for_device |= exprs_.known(control->condition) == Known::device;
    if (is_for_device) return stop_on_device(condition, stop_.message);

    const Expr passes = exprs_.select(builder_.position.path, exprs_.logical_not(condition), builder_.always);
    if (passes == builder_.never) throw Fault{{{stop_}}};
    const ScopedValue path(builder_.position.path, builder_.always);
    builder_.require(passes, stop_.range, [&] { return stop_.message; });
}

}  // namespace cgc::elaborate::host
