#include "compiler/elaborate/host_code/memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bitset>

#include "compiler/ir/host_code.hpp"

namespace cgc::elaborate::host {
namespace {

/// An address is this, the object's number and a 32-bit offset.
constexpr uint64_t tag = ir::host_address_tag, tag_mask = ir::host_address_mask;

/// False only if its logic alone rules a condition out, as in `c && !c`.
bool can_hold(const ir::ExprPool& exprs, Expr condition) {
    constexpr size_t most_unknowns = 8;
    using TruthTable = std::bitset<1 << most_unknowns>;
    std::vector<Expr> unknowns;
    int steps_left = 256;
    const auto table_of = [&](const auto& self, Expr value) -> TruthTable {
        if (--steps_left < 0) return {};
        const ir::ExprNode node = exprs[value];
        const auto of = [&](int operand) { return self(self, node.operands[operand]); };
        if (node.op == Op::constant) return node.immediate != 0 ? ~TruthTable() : TruthTable();
        if (node.op == Op::bit_xor) return of(0) ^ of(1);
        if (node.op == Op::select) {
            const TruthTable chooses = of(0);
            return (chooses & of(1)) | (~chooses & of(2));
        }
        const bool is_negated = node.op == Op::not_equal;
        const auto is_same = [&](Expr other) {
            ir::ExprNode known = exprs[other];
            if (known.op == Op::not_equal && node.op == Op::equal) known.op = Op::equal;
            if (known.op == Op::equal && is_negated) known.op = Op::not_equal;
            return known == node;
        };
        const size_t index = std::ranges::find_if(unknowns, is_same) - unknowns.begin();
        if (index == unknowns.size()) unknowns.push_back(value);
        TruthTable table;
        for (size_t row = 0; row < table.size(); ++row) table[row] = (row >> index % most_unknowns & 1) != is_negated;
        return table;
    };
    return table_of(table_of, condition).any() || steps_left < 0 || unknowns.size() > most_unknowns;
}

/// Whether a choice leads to one inner choice by two ways, as after swaps. Following both ways would take for ever.
bool is_tangled(const ir::ExprPool& exprs, Expr choice) {
    std::set<Expr> seen;
    for (std::vector<Expr> pending{choice}; !pending.empty();) {
        const Expr next = pending.back();
        pending.pop_back();
        const ir::ExprNode node = exprs[next];
        if (node.op != Op::select) continue;
        if (!seen.insert(next).second) return true;
        pending.insert(pending.end(), {node.operands[1], node.operands[2]});
    }
    return false;
}

/// The same choice, as one between its first value and all the others.
std::array<Expr, 3> first_or_rest(ir::ExprPool& exprs, Expr choice) {
    Expr first = choice;
    while (exprs[first].op == Op::select) first = exprs[first].operands[1];
    using Parts = std::pair<Expr, std::optional<Expr>>;  // Whether it is the first, and what else it is.
    std::map<Expr, Parts> known{{first, {exprs.boolean(true), std::nullopt}}};
    const auto parts_of = [&](const auto& self, Expr value) -> Parts {
        if (const auto found = known.find(value); found != known.end()) return found->second;
        const ir::ExprNode node = exprs[value];
        if (node.op != Op::select) return {exprs.boolean(false), value};
        const Parts yes = self(self, node.operands[1]), no = self(self, node.operands[2]);
        const std::optional<Expr> rest = yes.second && no.second
                                             ? exprs.select(node.operands[0], *yes.second, *no.second)
                                         : yes.second ? yes.second
                                                      : no.second;
        return known[value] = {exprs.select(node.operands[0], yes.first, no.first), rest};
    };
    const auto [is_first, rest] = parts_of(parts_of, choice);
    return {is_first, first, rest.value_or(first)};
}

}  // namespace

Expr AddressSpace::address_of(ObjectId object) const {
    return exprs_.constant({ScalarType::u64, tag | uint64_t{object} << 32});
}

bool AddressSpace::has_tag(Expr value) const {
    while (has_tag_.size() <= value.id) {
        const ir::ExprNode node = exprs_[{static_cast<uint32_t>(has_tag_.size())}];
        bool has = node.op == Op::constant && node.type == ScalarType::u64 && (node.immediate & tag_mask) == tag;
        for (int i = 0; i < format::operand_count(node.op, node.index); ++i) has = has || has_tag_[node.operands[i].id];
        has_tag_.push_back(has);
    }
    return has_tag_[value.id];
}

std::optional<HostAddress> AddressSpace::split(Expr pointer) const {
    const ir::ExprNode node = exprs_[pointer];
    if (node.type != ScalarType::u64) return std::nullopt;
    if (node.op == Op::constant) {
        if ((node.immediate & tag_mask) != tag) return std::nullopt;
        // Code steps before an array, as in `a - first_index`, and then back.
        const uint64_t rounded = (node.immediate & ~tag_mask) + (uint64_t{1} << 30);
        const auto object = static_cast<ObjectId>(rounded >> 32);
        const ObjectId end = object >= first_heap_object    ? heap_end
                             : object >= first_stack_object ? stack_end
                                                            : symbol_count + 1;
        if (object == 0 || object >= end) return std::nullopt;
        return HostAddress{object, exprs_.integer((node.immediate & ~tag_mask) - (uint64_t{object} << 32))};
    }
    if (node.op != Op::add || !has_tag(pointer)) return std::nullopt;
    for (const int side : {1, 0}) {
        if (exprs_.has(node.operands[1 - side], Op::address) && exprs_.split(node.operands[1 - side])) break;
        if (std::optional<HostAddress> base = split(node.operands[side])) {
            base->offset =
                exprs_.binary(Op::add, exprs_.convert(node.operands[1 - side], ScalarType::i64), base->offset);
            return base;
        }
    }
    return std::nullopt;
}

std::optional<std::array<Expr, 3>> AddressSpace::split_choice(Expr pointer) const {
    const ir::ExprNode node = exprs_[pointer];
    if (node.type != ScalarType::u64) return std::nullopt;
    if (node.op == Op::select) return is_tangled(exprs_, pointer) ? first_or_rest(exprs_, pointer) : node.operands;
    std::optional<std::array<Expr, 3>> choice = node.op == Op::add ? split_choice(node.operands[0]) : std::nullopt;
    for (int side = 1; choice && side < 3; ++side)
        (*choice)[side] = exprs_.offset((*choice)[side], exprs_.convert(node.operands[1], ScalarType::i64));
    return choice;
}

bool AddressSpace::points_into(const Memory& memory, Expr value) const {
    if (exprs_.type(value) != ScalarType::u64 || !has_tag(value)) return false;
    return std::ranges::any_of(exprs_.find(value, Op::constant), [&](Expr constant) {
        const std::optional<HostAddress> address = split(constant);
        return address && (address->object <= symbol_count || find(memory, address->object));
    });
}

bool AddressSpace::is_host_pointer(Expr value) const {
    return exprs_.type(value) == ScalarType::u64 && has_tag(value) &&
           std::ranges::any_of(exprs_.find(value, Op::constant),
                               [&](Expr constant) { return split(constant).has_value(); });
}

Expr AddressSpace::follow_move(const Memory& memory, Expr pointer) const {
    if (const std::optional<HostAddress> address = split(pointer)) {
        const Object* object = find(memory, address->object);
        return object && object->home ? exprs_.offset(*object->home, address->offset) : pointer;
    }
    const std::optional<std::array<Expr, 3>> choice =
        exprs_.has(pointer, Op::select) && points_into(memory, pointer) ? split_choice(pointer) : std::nullopt;
    if (!choice) return pointer;
    const auto [condition, a, b] = *choice;
    const Expr if_true = follow_move(memory, a), if_false = follow_move(memory, b);
    return if_true == a && if_false == b ? pointer : builder_.choose(condition, if_true, if_false);
}

std::optional<HostAddress> AddressSpace::split_choices(Expr pointer, int depth) const {
    const std::optional<std::array<Expr, 3>> choice = depth > 0 ? split_choice(pointer) : std::nullopt;
    if (!choice) return split(pointer);
    const std::optional<HostAddress> yes = split_choices((*choice)[1], depth - 1);
    const std::optional<HostAddress> no = yes ? split_choices((*choice)[2], depth - 1) : std::nullopt;
    if (!no || no->object != yes->object) return std::nullopt;
    return HostAddress{yes->object, exprs_.select((*choice)[0], yes->offset, no->offset)};
}

std::pair<Expr, Expr> AddressSpace::comparable(const Memory& memory, Expr left, Expr right) const {
    constexpr int deepest_choice = 70;
    left = follow_move(memory, left);
    right = follow_move(memory, right);
    if (!points_into(memory, left) || !points_into(memory, right)) return {left, right};
    const std::optional<HostAddress> a = split_choices(left, deepest_choice), b = split_choices(right, deepest_choice);
    if (!a || !b || a->object != b->object) return {left, right};
    // They are compared without a sign.
    const Expr start = exprs_.integer(int64_t{1} << 32, ScalarType::u64);
    return {exprs_.offset(start, a->offset), exprs_.offset(start, b->offset)};
}

const Object* AddressSpace::find(const Memory& memory, ObjectId object) const {
    for (const Memory* objects : {&memory, &initial}) {
        if (const auto found = objects->find(object); found != objects->end()) return found->second.get();
    }
    return nullptr;
}

Object& AddressSpace::change(Memory& memory, ObjectId object) const {
    std::shared_ptr<Object>& shared = memory[object];
    if (!shared) shared = initial.at(object);
    if (shared.use_count() != 1) shared = std::make_shared<Object>(*shared);
    return *shared;
}

Expr AddressSpace::existence(const Object* object) const {
    return object ? object->exists_if.value_or(builder_.always) : builder_.never;
}

void AddressSpace::set_existence(Memory& memory, ObjectId object, Expr condition) const {
    if (condition == existence(find(memory, object))) return;
    if (condition == builder_.never || !can_hold(exprs_, condition)) {
        memory.erase(object);
    } else {
        change(memory, object).exists_if = condition;
    }
}

void AddressSpace::erase_where(Memory& memory, ObjectId object, Expr condition) const {
    if (memory.contains(object))
        set_existence(memory, object, exprs_.select(condition, builder_.never, existence(find(memory, object))));
}

void AddressSpace::for_each_difference(const Memory& before, const Memory& after,
                                       const std::function<void(ObjectId, Span, Expr, Expr)>& visit) const {
    const auto compare = [&](ObjectId object) {
        const Object *old = find(before, object), *now = find(after, object);
        if (!old || !now || old == now) return;
        for (const Span span : old->contents.differences(exprs_, now->contents))
            visit(object, span, old->contents.read(exprs_, span), now->contents.read(exprs_, span));
    };
    for (const auto& [object, contents] : after) compare(object);
    for (const auto& [object, contents] : before) {
        if (!after.contains(object)) compare(object);
    }
}

Expr AddressSpace::unknown(const std::string& what) {
    // No host value is otherwise a conditional node's handle, and each is new so that differences don't cancel.
    unknowns_.push_back({what});
    return exprs_.condition(unknowns_.size() - 1);
}

const std::string& AddressSpace::describe_unknown(Expr value) const {
    return unknowns_[exprs_[exprs_.find(value, Op::condition).front()].index].what;
}

Expr AddressSpace::hidden(const std::string& what, LoopPlan* unrollable) {
    const Expr value = unknown(what);
    unknowns_.back().hidden_by = unrollable;
    return value;
}

void AddressSpace::check_not_hidden(Expr value) const {
    for (const Expr part : exprs_.find(value, Op::condition)) {
        const auto& [what, loop] = unknowns_[exprs_[part].index];
        if (!loop) continue;
        Builder::try_unrolling(*loop, {builder_.origin.range, "a loop is unrolled because this uses " + what});
        reject(builder_.origin.range, fmt::format("this uses {}; use an index, or a device array", what));
    }
}

void AddressSpace::check_known(Expr value) const {
    if (!is_unknown(value)) return;
    check_not_hidden(value);
    reject(builder_.origin.range, fmt::format("this depends on {}, which a graph can't read; compute it outside, and "
                                              "pass it as a parameter",
                                              describe_unknown(value)));
}

Expr AddressSpace::stabilise(Expr value, ir::Assign& assign) const {
    if (builder_.is_stable(value) || is_unknown(value)) return value;
    if (const std::optional<HostAddress> address = split(value))
        return exprs_.offset(address_of(address->object), builder_.stabilise(address->offset, assign));
    if (!is_host_pointer(value)) return builder_.stabilise(value, assign);
    const auto is_of_slot = [&](Expr load) { return builder_.is_slot(exprs_[load].operands[0]); };
    if (std::ranges::all_of(exprs_.find(value, Op::load), is_of_slot)) return value;
    const std::optional<std::array<Expr, 3>> choice = split_choice(value);
    if (!choice) return builder_.stabilise(value, assign);
    const Expr condition = builder_.stabilise((*choice)[0], assign), if_true = stabilise((*choice)[1], assign);
    return exprs_.select(condition, if_true, stabilise((*choice)[2], assign));
}

void AddressSpace::stabilise(std::span<Expr> values) const {
    ir::Assign assign;
    for (Expr& value : values) value = stabilise(value, assign);
    if (!assign.stores.empty()) builder_.emit(std::move(assign), "assign");
}

Expr AddressSpace::choose(Expr condition, Expr if_true, Expr if_false) const {
    const ir::ExprNode test = exprs_[condition];
    const auto [a, b, c] = test.operands;
    const bool compares_both = (test.op == Op::less || test.op == Op::less_equal) &&
                               format::is_signed(exprs_.type(a)) && !format::is_floating(exprs_.type(a)) &&
                               std::minmax(a, b) == std::minmax(if_true, if_false);
    return compares_both ? exprs_.binary(a == if_true ? Op::min : Op::max, a, b)
                         : builder_.choose(condition, if_true, if_false);
}

Memory AddressSpace::merge(Expr condition, const Memory& if_true, const Memory& if_false) const {
    Memory merged = if_false;
    ir::Assign assign;
    for_each_difference(if_false, if_true, [&](ObjectId object, Span span, Expr no, Expr yes) {
        change(merged, object).contents.write(exprs_, span.offset, stabilise(choose(condition, yes, no), assign));
    });
    if (!assign.stores.empty()) builder_.emit(std::move(assign), "assign");
    for (const auto& [id, object] : if_true) {
        if (!find(merged, id)) merged.emplace(id, object);
    }
    for (auto next = merged.begin(); next != merged.end();) {
        const ObjectId id = next++->first;
        const Object *yes = find(if_true, id), *no = find(if_false, id);
        if (yes == no) continue;
        if (yes && no && yes->assigned != no->assigned)
            std::transform(yes->assigned.begin(), yes->assigned.end(), no->assigned.begin(),
                           change(merged, id).assigned.begin(), std::logical_and());
        if (id >= first_heap_object) set_existence(merged, id, exprs_.select(condition, existence(yes), existence(no)));
    }
    return merged;
}

Expr AddressSpace::merge_states(Expr condition, Expr if_true, Expr if_false) {
    return add_state(merge(condition, states[if_true.id], states[if_false.id]));
}

Expr AddressSpace::add_state(Memory memory) {
    states.push_back(std::move(memory));
    return {static_cast<uint32_t>(states.size() - 1)};
}

}  // namespace cgc::elaborate::host
