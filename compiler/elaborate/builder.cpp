#include "compiler/elaborate/builder.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgc::elaborate {
namespace {

constexpr size_t node_limit = 100'000;
/// No GPU addresses more.
constexpr ir::Wide largest_buffer = ir::Wide{1} << 48;
/// Past this many operations, a device value is computed once instead of by each thread that uses it.
constexpr uint32_t largest_inline_value = 48;
constexpr int slots_seen_through = 3;
/// What CUDA gives a kernel that hasn't opted in to more.
constexpr int64_t usual_shared_bytes = 48 << 10;

/// An integer that is known to be in `range`, in a form that shows it.
Expr clamped(ir::ExprPool& exprs, Expr value, ir::Interval range) {
    const auto limit = [&](ir::Wide end) { return exprs.integer(static_cast<int64_t>(end), exprs.type(value)); };
    return exprs.binary(Op::min, exprs.binary(Op::max, value, limit(range.low)), limit(range.high));
}

[[noreturn]] void unroll(LoopPlan& loop, const Note& reason) {
    // If the plan has changed already, the value comes from an earlier run of the loop.
    if (loop.mode == LoopPlan::Mode::must_unroll) throw Retry{};
    loop.mode = LoopPlan::Mode::must_unroll;
    loop.reason = reason;
    throw Retry{&loop};
}

bool can_unroll(const LoopPlan* loop) { return loop && loop->mode != LoopPlan::Mode::cannot_unroll; }

}  // namespace

void LoopPlan::change(Mode to) {
    mode = to;
    throw Retry{this};
}

Builder::Builder() : position{&graph.body, 0, always} {}

void Builder::emit(decltype(ir::Node::work) work, std::string name) {
    if (auto* launch = std::get_if<ir::Launch>(&work)) {
        for (Expr& blocks : launch->grid) {
            if (!is_stable(blocks)) blocks = stabilise_count(blocks);
        }
    }
    if (++node_count_ > node_limit)
        throw LimitReached{{origin.range, "the graph has more than the limit of 100,000 nodes"}};
    position.region->nodes.push_back({std::move(work), origin});
    position.region->nodes.back().origin.name = std::move(name);
}

ir::Body Builder::write_arm(Expr condition, SourceRange where, const std::function<void()>& action) {
    ir::Body body = new_region();
    const Control control{where, condition, nullptr, position.control};
    const Expr path = exprs.logical_and(position.path, implied_at_launch(condition));
    const ScopedValue inside(position, {&body, position.loop_region, path, &control});
    action();
    return body;
}

void Builder::emit_if(Expr condition, ir::Assign decision, ir::Body if_true, ir::Body if_false) {
    const bool has_work = !if_true.nodes.empty() || !if_false.nodes.empty();
    if (has_work) decision.decisions.push_back({graph.condition_count, condition});
    if (has_work || !decision.stores.empty()) emit(std::move(decision), has_work ? "decide" : "assign");
    if (!has_work) return;
    ir::Conditional conditional{graph.condition_count++};
    conditional.bodies.push_back(std::move(if_true));
    conditional.bodies.push_back(std::move(if_false));
    emit(std::move(conditional), "if");
}

ir::KernelId Builder::kernel_id(uint32_t unit, const kernels::Kernel& kernel) {
    const auto [entry, is_new] = kernel_ids_.try_emplace(&kernel, graph.kernels.size());
    if (is_new) {
        graph.kernels.push_back({unit, &kernel});
        on_roll_back([this] {
            kernel_ids_.erase(graph.kernels.back().kernel);
            graph.kernels.pop_back();
        });
    }
    return entry->second;
}

ir::BufferId Builder::add_buffer(ir::Buffer buffer, Expr bytes, bool is_host) {
    graph.buffers.push_back(std::move(buffer));
    facts_.push_back({bytes, is_host});
    on_roll_back([this] {
        graph.buffers.pop_back();
        facts_.pop_back();
    });
    return graph.buffers.size() - 1;
}

uint64_t Builder::bound_on_bytes(const std::vector<Expr>& extents, uint64_t element_size, std::string_view name,
                                 SourceRange range) {
    ir::Interval bytes = ir::Interval::point(element_size);
    for (const Expr extent : extents) {
        for (const Expr leaf : exprs.find(extent, Op::parameter)) {
            const format::Parameter& parameter = graph.parameters[exprs[leaf].index].declaration;
            if (parameter.kind == format::ParameterKind::bounded_size) continue;
            reject(
                range,
                fmt::format("the extents of '{}' depend on the scalar '{}', which has no bound", name, parameter.name),
                {{parameter_ranges[exprs[leaf].index],
                  fmt::format("declare it as 'size {} <= BOUND'", parameter.name)}});
        }
        bytes = bytes * ir::Interval{0, std::max<ir::Wide>(exprs.range(extent).high, 0)};
    }
    if (bytes.high > largest_buffer)
        reject(range, fmt::format("'{}' is too large: it may take more than 2^48 bytes", name));
    return static_cast<uint64_t>(bytes.high);
}

Expr Builder::add_temporary(std::string name, const Type& type, SourceRange declaration, ir::BodyId region) {
    const Type* element = &type;
    while (is_array(*element)) element = element->element.get();
    return exprs.address(add_buffer({.name = std::move(name),
                                     .bytes = type.size,
                                     .element_size = static_cast<uint32_t>(element->size),
                                     .alignment = type.alignment,
                                     .home = region,
                                     .declaration = declaration},
                                    exprs.integer(type.size)));
}

Expr Builder::add_slot(ScalarType type, Provenance provenance) {
    // A slot that a branch writes is read after the branch, but one that a trip writes never outlives the trip.
    const Expr slot = add_temporary("value", *type_of(type), origin.range, position.loop_region);
    graph.buffers.back().kind = ir::BufferKind::slot;
    facts_.back().provenance = std::move(provenance);
    return slot;
}

Expr Builder::variable_address(uint32_t unit, const kernels::DeviceVariable& variable, SourceRange use) {
    const auto [entry, is_new] = variable_buffers_.try_emplace({unit, variable.name}, graph.buffers.size());
    if (is_new) {
        add_temporary(variable.name, *variable.type, use, 0);
        ir::Buffer& buffer = graph.buffers.back();
        buffer.kind = ir::BufferKind::variable;
        buffer.index = unit;
        buffer.symbol = variable.name;
        buffer.read_only = variable.is_const;
        buffer.is_constant_memory = variable.is_constant_memory;
        on_roll_back([this, added = entry] { variable_buffers_.erase(added); });
    }
    return exprs.address(entry->second);
}

const ir::Buffer* Builder::buffer_of(Expr pointer) {
    const std::optional<ir::BufferOffset> place = exprs.split(pointer);
    return place ? &graph.buffers[place->buffer] : nullptr;
}

bool Builder::may_be_on_device(Expr pointer) {
    return std::ranges::any_of(exprs.find(pointer, Op::address),
                               [&](Expr address) { return !facts_[exprs[address].index].is_host; });
}

bool Builder::may_be_constant_memory(Expr pointer) const {
    const ir::ExprNode node = exprs[pointer];
    if (node.op == Op::add) return may_be_constant_memory(node.operands[0]);
    const auto is_constant = [&](Expr address) { return graph.buffers[exprs[address].index].is_constant_memory; };
    const auto has_one = [&](Expr side) {
        return exprs[side].op != Op::load && std::ranges::any_of(exprs.find(side, Op::address), is_constant);
    };
    return node.op == Op::select ? has_one(node.operands[1]) || has_one(node.operands[2]) : has_one(pointer);
}

Value Builder::load(Expr pointer, const TypeRef& type, SourceRange range) {
    Value value{type};
    for (const kernels::Leaf& leaf : kernels::leaves(*type)) {
        value.leaves.push_back(exprs.load(exprs.offset(pointer, exprs.integer(leaf.offset)), leaf.type));
        reads_[value.leaves.back()] = range;
    }
    return value;
}

void Builder::store(Expr pointer, const Value& value, SourceRange range) {
    const ir::Buffer* buffer = buffer_of(pointer);
    if (buffer && buffer->is_constant_memory) {
        // No kernel can write constant memory, but a copy can.
        need(pointer, Known::launch, range, "a place in constant memory");
        const Expr staging = add_temporary("staging", *value.type, range, position.region->id);
        store(staging, value, range);
        const Expr bytes = exprs.select(position.path, exprs.integer(value.type->size), exprs.integer(0));
        return emit(ir::Copy{pointer, staging, bytes}, "copy");
    }
    if (!buffer && may_be_constant_memory(pointer))
        reject(range, "a graph can't write to constant memory through a choice of pointers; use 'if'");
    ir::Assign assign;
    const std::vector<kernels::Leaf> leaves = kernels::leaves(*value.type);
    for (size_t i = 0; i < leaves.size(); ++i)
        assign.stores.push_back({exprs.offset(pointer, exprs.integer(leaves[i].offset)), value.leaves[i]});
    if (!leaves.empty()) emit(std::move(assign), "assign");
}

bool Builder::is_slot(Expr pointer) const {
    const ir::ExprNode node = exprs[pointer];
    return node.op == Op::address && graph.buffers[node.index].kind == ir::BufferKind::slot;
}

bool Builder::is_stable(Expr value) const {
    if (exprs.known(value) != Known::device) return true;
    return exprs.device_size(value) <= largest_inline_value &&
           std::ranges::all_of(exprs.find(value, Op::load),
                               [&](Expr load) { return is_slot(exprs[load].operands[0]); });
}

Expr Builder::stabilise(Expr value, ir::Assign& assign) {
    if (is_stable(value)) return value;
    if (const std::optional<ir::BufferOffset> place = exprs.split(value))
        return exprs.offset(exprs.address(place->buffer), stabilise(place->offset, assign));
    const Expr slot = add_slot(exprs.type(value), {.sources = {value}});
    facts_.back().held = value;
    assign.stores.push_back({slot, value});
    return exprs.load(slot, exprs.type(value));
}

void Builder::stabilise(std::span<Expr> values) {
    ir::Assign assign;
    for (Expr& value : values) value = stabilise(value, assign);
    if (!assign.stores.empty()) emit(std::move(assign), "assign");
}

Expr Builder::with_bounds(Expr value, int depth) {
    if (exprs.known(value) != Known::device || exprs.device_size(value) > 2 * largest_inline_value) return value;
    ir::ExprNode node = exprs[value];
    if (node.op == Op::load) {
        const Expr pointer = node.operands[0];
        const std::optional<Expr> held = is_slot(pointer) ? facts_[exprs[pointer].index].held : std::nullopt;
        if (!held || depth == 0 || format::is_floating(node.type) || node.type == ScalarType::boolean) return value;
        return clamped(exprs, value, exprs.range(with_bounds(*held, depth - 1)));
    }
    for (int i = 0; i < format::operand_count(node.op, node.index); ++i)
        node.operands[i] = with_bounds(node.operands[i], depth);
    return exprs.rebuild(node);
}

Expr Builder::stabilise_count(Expr count) {
    if (exprs.known(count) != Known::device) return count;
    const ir::Interval range = exprs.range(with_bounds(count, slots_seen_through));
    stabilise({&count, 1});
    return clamped(exprs, count, range);
}

void Builder::reserve_shared_memory(ir::Launch& launch, Expr bytes, int64_t most, SourceRange range) {
    try_unrolling_for(bytes, {range, "a loop is unrolled because the size of shared memory depends on it"});
    bytes = stabilise_count(bytes);
    const std::optional<int64_t> fixed = exprs.as_integer(bytes);
    const ir::Wide high = exprs.range(bytes).high;
    const int64_t bound = high <= most ? std::max<int64_t>(0, static_cast<int64_t>(high)) : usual_shared_bytes;
    const Expr fits = exprs.logical_and(exprs.binary(Op::less_equal, exprs.integer(0), bytes),
                                        exprs.binary(Op::less_equal, bytes, exprs.integer(bound)));
    require(fits, range, [&] {
        return fmt::format("this block may have 0 to {} bytes of shared memory{}", bound,
                           high <= most ? "" : fmt::format("; for up to {}, bound the size with 'min'", most));
    });
    launch.shared_bytes = bound;
    if (!fixed) launch.wanted_shared_bytes = exprs.known(bytes) == Known::device ? bytes : exprs.integer(bound);
}

void Builder::name_slots(std::span<const Expr> values, std::string_view name) {
    for (const Expr value : values) {
        const ir::ExprNode node = exprs[value];
        if (node.op != Op::load || !is_slot(node.operands[0])) continue;
        std::string& current = graph.buffers[exprs[node.operands[0]].index].name;
        if (current == "value" || current == "reduce") current = name;
    }
}

Expr Builder::stabilise_condition(Expr condition, ir::Assign& assign) {
    if (is_stable(condition)) return condition;
    const Expr certain = exprs.logical_not(implied_at_launch(condition, false));
    return exprs.logical_and(implied_at_launch(condition), exprs.logical_or(certain, stabilise(condition, assign)));
}

Expr Builder::choose(Expr condition, Expr if_true, Expr if_false) {
    if (if_true == if_false) return if_true;
    const std::optional<ir::BufferOffset> a = exprs.split(if_true), b = exprs.split(if_false);
    if (!a || !b || a->buffer != b->buffer) return exprs.select(condition, if_true, if_false);
    return exprs.offset(exprs.address(a->buffer), exprs.select(condition, a->offset, b->offset));
}

Expr Builder::implied_at_launch(Expr condition, bool outcome) {
    if (exprs.known(condition) != Known::device) return outcome ? condition : exprs.logical_not(condition);
    const ir::ExprNode node = exprs[condition];
    const auto [a, b, c] = node.operands;
    if (node.op == Op::bit_xor && b == always) return implied_at_launch(a, !outcome);
    if (node.op != Op::select) return always;

    const Expr if_true = implied_at_launch(b, outcome), if_false = implied_at_launch(c, outcome);
    if (exprs.known(a) != Known::device) return exprs.select(a, if_true, if_false);
    if (if_false == never) return exprs.logical_and(implied_at_launch(a), if_true);
    if (if_true == never) return exprs.logical_and(implied_at_launch(a, false), if_false);
    return exprs.logical_or(if_true, if_false);
}

bool Builder::require(Expr condition, SourceRange range, const std::function<std::string()>& message) {
    if (condition == always || unevaluated) return false;
    if (condition == never) throw Fault{{{{range, message()}}}};
    const Expr guarded = exprs.select(position.path, implied_at_launch(condition), always);
    if (guarded == always) return false;
    if (const auto [entry, is_new] = required_.emplace(guarded, range.begin); is_new) {
        graph.requirements.push_back({guarded, range, message()});
        on_roll_back([this, added = entry] { required_.erase(added); });
    }
    return true;
}

void Builder::require_if_reached(const std::function<void()>& requirements) {
    bool may_be_skipped = false;
    for (const Control* control = position.control; control; control = control->outer)
        may_be_skipped |= exprs.known(control->condition) == Known::device;
    const ScopedValue path(position.path, may_be_skipped ? never : position.path);
    requirements();
}

std::optional<Expr> Builder::has_room(Expr pointer, Expr bytes) {
    const std::optional<ir::BufferOffset> place = exprs.split(pointer);
    if (!place) return std::nullopt;
    const Expr end = exprs.binary(Op::add, place->offset, bytes);
    return exprs.logical_and(exprs.binary(Op::less_equal, exprs.integer(0), place->offset),
                             exprs.binary(Op::less_equal, end, facts_[place->buffer].bytes));
}

void Builder::require_room(Expr pointer, Expr bytes, SourceRange range, std::string_view what) {
    const Expr is_empty = exprs.binary(Op::less_equal, bytes, exprs.integer(0));
    const ir::ExprNode node = exprs[pointer];
    const ir::ExprNode base = node.op == Op::add ? exprs[node.operands[0]] : node;
    if (base.op == Op::select) {
        // Each side of a simple choice at launch is checked for the launches that pick it.
        for (const bool side : {true, false}) {
            const Expr picked = side ? base.operands[0] : exprs.logical_not(base.operands[0]);
            Expr target = base.operands[side ? 1 : 2];
            if (exprs.known(picked) == Known::device || !exprs.split(target)) continue;
            if (node.op == Op::add) target = exprs.offset(target, exprs.convert(node.operands[1], ScalarType::i64));
            require_room(target, exprs.select(picked, bytes, exprs.integer(0)), range, what);
        }
    } else if (exprs.as_integer(pointer)) {
        require(is_empty, range, [&] { return fmt::format("{} uses a null pointer", what); });
    } else if (const std::optional<ir::BufferOffset> place = exprs.split(pointer)) {
        const Expr size = facts_[place->buffer].bytes;
        const Expr end = exprs.binary(Op::add, place->offset, bytes);
        require(exprs.logical_or(is_empty, *has_room(pointer, bytes)), range, [&] {
            const ir::Buffer& buffer = graph.buffers[place->buffer];
            std::string message = fmt::format("{} is out of the bounds of '{}'", what, buffer.name);
            const std::optional<int64_t> first = exprs.as_integer(place->offset), last = exprs.as_integer(end);
            if (!first || !last || !exprs.as_integer(size)) return message;
            const ir::Wide element = buffer.element_size;
            return message + fmt::format(": it reaches element {} of {}",
                                         ir::floor_div(*first < 0 ? *first : *last - 1, element),
                                         buffer.bytes / element);
        });
    }
}

Builder::Trace Builder::trace(Expr value) {
    Trace result;
    std::set<Expr> seen;
    for (std::vector<Expr> pending{value}; !pending.empty();) {
        const Expr next = pending.back();
        pending.pop_back();
        for (const Expr parameter : exprs.find(next, Op::parameter)) {
            if (!seen.insert(parameter).second) continue;
            const uint32_t index = exprs[parameter].index;
            result.parameters.push_back(
                {parameter_ranges[index], fmt::format("it depends on '{}', which each launch may change",
                                                      graph.parameters[index].declaration.name)});
        }
        for (const Expr load : exprs.find(next, Op::load)) {
            if (!seen.insert(load).second) continue;
            const Expr pointer = exprs[load].operands[0];
            if (!is_slot(pointer)) {
                result.device_sources.push_back({reads_[load], "it depends on this value, which is in device memory"});
                continue;
            }
            const Provenance& from = provenance(pointer);
            if (!from.note.message.empty())
                (from.sources.empty() ? result.device_sources : result.loops).push_back(from.note);
            if (!result.unrollable && can_unroll(from.loop)) result.unrollable = from.loop;
            pending.insert(pending.end(), from.sources.begin(), from.sources.end());
        }
    }
    return result;
}

void Builder::try_unrolling_for(Expr value, const Note& reason) {
    if (exprs.known(value) != Known::device) return;
    const Trace found = trace(value);
    if (found.unrollable && found.device_sources.empty()) unroll(*found.unrollable, reason);
}

void Builder::try_unrolling(LoopPlan* loop, const Note& reason) {
    if (can_unroll(loop)) unroll(*loop, reason);
}

void Builder::need(Expr value, Known by, SourceRange range, std::string_view what) {
    if (exprs.known(value) <= by || unevaluated) return;
    const std::string demand =
        fmt::format("{} must be known {}", what, by == Known::launch ? "at launch" : "at compile time");
    try_unrolling_for(value, {range, "a loop is unrolled because " + demand});

    const Trace found = trace(value);
    std::vector<Note> notes;
    if (!found.loops.empty()) notes.push_back(found.loops.front());
    if (!found.device_sources.empty()) {
        notes.push_back(found.device_sources.front());
    } else if (!found.parameters.empty()) {
        notes.push_back(found.parameters.front());
    }
    std::erase_if(notes, [&](const Note& note) { return note.range == range; });
    const bool on_device = exprs.known(value) == Known::device;
    reject(range, demand + ", but this is known only " + (on_device ? "on the device" : "at launch"), std::move(notes));
}

void Builder::need_no_control_flow(SourceRange range, std::string_view what) {
    const Control* control = position.control;
    if (!control) return;
    const Note reason{range, fmt::format("a loop is unrolled because {} can't be under device control flow", what)};
    try_unrolling_for(control->condition, reason);
    try_unrolling(control->loop, reason);
    reject(range, fmt::format("CUDA doesn't allow {} under device control flow", what),
           {{control->range, "this is not decided at compile time, so it runs on the device"}});
}

Builder::Checkpoint Builder::checkpoint() const {
    return {position.region->nodes.size(), node_count_, undo_.size(), graph.requirements.size(), graph.condition_count};
}

void Builder::roll_back(const Checkpoint& checkpoint) {
    for (; undo_.size() > checkpoint.undo_steps; undo_.pop_back()) undo_.back()();
    position.region->nodes.resize(checkpoint.nodes_here);
    node_count_ = checkpoint.nodes;
    graph.requirements.resize(checkpoint.requirements);
    graph.condition_count = checkpoint.conditions;
}

}  // namespace cgc::elaborate
