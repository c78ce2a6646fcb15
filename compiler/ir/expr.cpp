#include "compiler/ir/expr.hpp"

#include <bit>
#include <unordered_set>
#include <utility>

namespace cgc::ir {
namespace {

using format::is_floating;

int operand_count(const ExprNode& node) { return format::operand_count(node.op, node.index); }

uint32_t bit(Op op) { return 1U << static_cast<int>(op); }

bool is_comparison(Op op) { return op >= Op::equal && op <= Op::less_equal; }

bool commutes(Op op) {
    return op == Op::add || op == Op::multiply || op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor;
}

Interval comparison_range(Op op, Interval a, Interval b) {
    const auto outcome = [](bool always, bool never) { return Interval{always ? 1 : 0, never ? 0 : 1}; };
    const bool same = a.is_point() && a == b, apart = a.intersect(b).empty();
    switch (op) {
        case Op::equal: return outcome(same, apart);
        case Op::not_equal: return outcome(apart, same);
        case Op::less: return outcome(a.high < b.low, a.low >= b.high);
        default: return outcome(a.high <= b.low, a.low > b.high);
    }
}

/// What an integer operation gives before it wraps.
Interval exact_range(Op op, Interval a, Interval b) {
    const bool is_small_shift = Interval{0, 63}.contains(b);
    switch (op) {
        case Op::convert:
        case Op::bitcast: return a;
        case Op::negate: return Interval::point(0) - a;
        case Op::add: return a + b;
        case Op::subtract: return a - b;
        case Op::multiply: return a * b;
        case Op::divide: return a / b;
        case Op::remainder: return a % b;
        case Op::shift_left: return is_small_shift ? a * Interval{Wide{1} << b.low, Wide{1} << b.high} : Interval{};
        case Op::shift_right:
            return is_small_shift && a.low >= 0 ? Interval{a.low >> b.high, a.high >> b.low} : Interval{};
        case Op::bit_and:
            if (a.low >= 0 && b.low >= 0) return {0, std::min(a.high, b.high)};
            return b.low >= 0 ? Interval{0, b.high} : Interval{};
        case Op::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
        case Op::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
        default: return {};
    }
}

uint32_t hash_of(const ExprNode& node) {
    constexpr uint64_t odd = 0x9e3779b97f4a7c15;
    const auto [a, b, c] = node.operands;
    uint64_t hash = static_cast<uint64_t>(node.op) << 40 | static_cast<uint64_t>(node.type) << 32 | node.index;
    // A counter's next values share its cache line.
    constexpr uint64_t run = 8;
    for (const uint64_t word : {node.immediate / run, uint64_t{a.id} << 32 | b.id, uint64_t{c.id}})
        hash = std::rotl(hash * odd, 32) ^ word;
    return (std::rotl(hash * odd, 32) * odd >> 32) ^ node.immediate % run;
}

}  // namespace

ExprPool::ExprPool() : slots_(64) { boolean(false); }

Expr ExprPool::constant(Scalar value) { return make({Op::constant, value.type, 0, value.bits}); }
Expr ExprPool::integer(int64_t value, ScalarType type) { return constant(Scalar::from_integer(type, value)); }
Expr ExprPool::boolean(bool value) { return constant({ScalarType::boolean, value}); }
Expr ExprPool::address(BufferId buffer) { return make({Op::address, ScalarType::u64, buffer}); }
Expr ExprPool::condition(uint32_t index) { return make({Op::condition, ScalarType::u64, index}); }
Expr ExprPool::load(Expr pointer, ScalarType type) { return make({Op::load, type, 0, 0, {pointer}}); }
Expr ExprPool::convert(Expr value, ScalarType type) { return rebuild({Op::convert, type, 0, 0, {value}}); }
Expr ExprPool::bitcast(Expr value, ScalarType type) { return rebuild({Op::bitcast, type, 0, 0, {value}}); }
Expr ExprPool::unary(Op op, Expr value) { return rebuild({op, type(value), 0, 0, {value}}); }

Expr ExprPool::parameter(uint32_t index, uint32_t byte_offset, ScalarType type, std::optional<Interval> range) {
    const Expr value = make({Op::parameter, type, index, byte_offset});
    if (range) entries_[value.id].range = *range;
    return value;
}

Expr ExprPool::binary(Op op, Expr left, Expr right) {
    return rebuild({op, is_comparison(op) ? ScalarType::boolean : type(left), 0, 0, {left, right}});
}

Expr ExprPool::select(Expr condition, Expr if_true, Expr if_false) {
    return rebuild({Op::select, type(if_true), 0, 0, {condition, if_true, if_false}});
}

Expr ExprPool::math(uint32_t function, const std::vector<Expr>& operands) {
    ExprNode node{Op::math, type(operands.front()), function};
    std::ranges::copy(operands, node.operands.begin());
    return rebuild(node);
}

Expr ExprPool::offset(Expr pointer, Expr bytes) {
    if (const std::optional<BufferOffset> place = split(pointer)) {
        pointer = address(place->buffer);
        bytes = binary(Op::add, place->offset, bytes);
    }
    return rebuild({Op::add, ScalarType::u64, ExprNode::pointer_sum, 0, {pointer, convert(bytes, ScalarType::u64)}});
}

bool ExprPool::is_offset(const ExprNode& node) const {
    if (node.op != Op::add || node.type != ScalarType::u64) return false;
    const Expr bytes = node.operands[1];
    const bool is_after_address = (*this)[node.operands[0]].op == Op::address && known(bytes) != Known::device;
    return node.index == ExprNode::pointer_sum || known(bytes) == Known::compile_time || is_after_address;
}

std::optional<BufferOffset> ExprPool::split(Expr pointer) {
    const ExprNode node = (*this)[pointer];
    if (node.op == Op::address) return BufferOffset{node.index, integer(0)};
    if (is_offset(node) && (*this)[node.operands[0]].op == Op::address) {
        // An offset made from addresses, as in a + (b - a), may lead anywhere.
        if (has(node.operands[1], Op::address) && known(node.operands[1]) != Known::device) {
            return std::nullopt;
        }
        return BufferOffset{(*this)[node.operands[0]].index, convert(node.operands[1], ScalarType::i64)};
    }
    return std::nullopt;
}

uint32_t ExprPool::known_multiple(Expr value, int depth) const {
    const ExprNode node = (*this)[value];
    const auto of = [&](int operand) { return known_multiple(node.operands[operand], depth - 1); };
    if (node.op == Op::constant) return 1U << std::countr_zero(node.immediate | 16);
    if (depth == 0 || is_floating(node.type)) return 1;
    if (node.op == Op::add || node.op == Op::subtract) return std::min(of(0), of(1));
    if (node.op == Op::select) return std::min(of(1), of(2));
    if (node.op == Op::multiply) return std::min(16U, of(0) * of(1));
    const bool converts =
        node.op == Op::convert && node.type != ScalarType::boolean && !is_floating(type(node.operands[0]));
    return converts || node.op == Op::negate ? of(0) : 1;
}

std::optional<Scalar> ExprPool::as_constant(Expr value) const {
    const ExprNode& node = entries_[value.id].node;
    if (node.op != Op::constant) return std::nullopt;
    return Scalar{node.type, node.immediate};
}

std::optional<int64_t> ExprPool::as_integer(Expr value) const {
    const std::optional<Scalar> scalar = as_constant(value);
    if (!scalar || is_floating(scalar->type)) return std::nullopt;
    return scalar->as_integer();
}

std::vector<Expr> ExprPool::find(Expr value, Op op) const {
    std::vector<Expr> found;
    if (!has(value, op)) return found;
    std::unordered_set<uint32_t> seen{value.id};
    for (std::vector<Expr> pending{value}; !pending.empty();) {
        const Expr next = pending.back();
        pending.pop_back();
        const ExprNode& node = entries_[next.id].node;
        if (node.op == op) found.push_back(next);
        for (int i = 0; i < operand_count(node); ++i) {
            const Expr operand = node.operands[i];
            if (has(operand, op) && seen.insert(operand.id).second) pending.push_back(operand);
        }
    }
    std::ranges::sort(found);
    return found;
}

Expr ExprPool::rebuild(const ExprNode& original) {
    ExprNode node = original;
    if (node.op <= Op::load || node.op == Op::texture) return make(node);

    std::array<Scalar, 3> values{};
    int constants = 0;
    for (int i = 0; i < operand_count(node); ++i) {
        if (const std::optional<Scalar> value = as_constant(node.operands[i])) {
            values[i] = *value;
            ++constants;
        }
    }
    if (constants == operand_count(node)) return constant(format::apply(node.op, node.index, node.type, values));

    if (commutes(node.op) && as_integer(node.operands[0])) std::swap(node.operands[0], node.operands[1]);
    // A sum with a constant has one form, however it was made.
    if (node.op == Op::add && as_integer(node.operands[1])) node.index = 0;
    if (const std::optional<Expr> simpler = simplify(node)) return *simpler;
    if (const Interval range = range_of(node); range.is_point())
        return integer(static_cast<int64_t>(range.low), node.type);
    return make(node);
}

std::optional<Expr> ExprPool::simplify(const ExprNode& node) {
    const auto [a, b, c] = node.operands;
    const ExprNode left = (*this)[a];
    if (node.op == Op::select) {
        if (const std::optional<int64_t> decided = as_integer(a)) return *decided != 0 ? b : c;
        if (b == c) return b;
        if (b == boolean(true) && c == boolean(false)) return a;
        if (b == boolean(false) && c == boolean(true)) return logical_not(a);
        return std::nullopt;
    }
    if ((node.op == Op::convert || node.op == Op::bitcast) && left.type == node.type) return a;
    if (is_floating(node.type) || is_floating(left.type)) return std::nullopt;

    if (node.op == Op::convert) {
        if (left.op != Op::convert || is_floating(type(left.operands[0]))) return std::nullopt;
        const bool keeps_value = Interval::of_type(left.type).contains(range(left.operands[0]));
        const bool keeps_bits = left.type != ScalarType::boolean && node.type != ScalarType::boolean &&
                                format::size_of(left.type) >= format::size_of(node.type);
        return keeps_value || keeps_bits ? std::optional(convert(left.operands[0], node.type)) : std::nullopt;
    }
    if (operand_count(node) != 2) return std::nullopt;

    if (a == b) {
        if (is_comparison(node.op)) return boolean(node.op == Op::equal || node.op == Op::less_equal);
        if (node.op == Op::subtract) return integer(0, node.type);
    }
    if (node.op == Op::min || node.op == Op::max) {
        if (a == b || range(a).high <= range(b).low) return node.op == Op::min ? a : b;
        if (range(b).high <= range(a).low) return node.op == Op::min ? b : a;
    }

    const std::optional<int64_t> right = as_integer(b);
    if (!right || is_comparison(node.op)) return std::nullopt;
    const bool zero_is_identity = node.op == Op::add || node.op == Op::subtract || node.op == Op::shift_left ||
                                  node.op == Op::shift_right || node.op == Op::bit_or || node.op == Op::bit_xor;
    if (*right == 0 && zero_is_identity) return a;
    if (*right == 1 && (node.op == Op::multiply || node.op == Op::divide)) return a;
    if (node.op == Op::subtract) return binary(Op::add, a, unary(Op::negate, b));
    // Keeps a counter that an unrolled loop steps from growing into a chain.
    if (commutes(node.op) && left.op == node.op && as_integer(left.operands[1])) {
        return binary(node.op, left.operands[0], binary(node.op, left.operands[1], b));
    }
    return std::nullopt;
}

Interval ExprPool::range_of(const ExprNode& node) const {
    const Interval whole = Interval::of_type(node.type);
    if (is_floating(node.type)) return whole;
    if (node.op == Op::constant) {
        return Interval::point(format::is_signed(node.type) ? Wide{static_cast<int64_t>(node.immediate)}
                                                            : Wide{node.immediate});
    }
    if (node.op == Op::select) return range(node.operands[1]).hull(range(node.operands[2]));
    if (node.op <= Op::load || is_floating(type(node.operands[0]))) return whole;
    const Interval a = range(node.operands[0]), b = range(node.operands[1]);
    if (is_comparison(node.op)) return comparison_range(node.op, a, b);
    const Interval exact = exact_range(node.op, a, b);
    return whole.contains(exact) ? exact : whole;
}

ExprPool::Slot& ExprPool::slot_for(const ExprNode& node, uint32_t hash) {
    for (size_t at = hash;; ++at) {
        Slot& slot = slots_[at & (slots_.size() - 1)];
        if (slot.id == Slot{}.id || (slot.hash == hash && entries_[slot.id].node == node)) return slot;
    }
}

void ExprPool::grow_table() {
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (slot.id != Slot{}.id) slot_for(entries_[slot.id].node, slot.hash) = slot;
    }
}

Expr ExprPool::make(const ExprNode& node) {
    const uint32_t hash = hash_of(node);
    Slot& slot = slot_for(node, hash);
    if (slot.id != Slot{}.id) return {slot.id};
    const Expr made{static_cast<uint32_t>(entries_.size())};
    slot = {hash, made.id};

    Entry entry{node, Known::launch, 1, bit(node.op), range_of(node)};
    if (node.op == Op::constant) entry.known = Known::compile_time;
    if (node.op == Op::load) entry.known = Known::device;
    uint64_t size = 1;
    for (int i = 0; i < operand_count(node); ++i) {
        const Entry& operand = entries_[node.operands[i].id];
        entry.known = std::max(entry.known, operand.known);
        entry.ops_within |= operand.ops_within;
        size += operand.device_size;
    }
    if (entry.known == Known::device) entry.device_size = std::min<uint64_t>(size, UINT32_MAX);
    entries_.push_back(entry);
    if (3 * entries_.size() > 2 * slots_.size()) grow_table();
    return made;
}

}  // namespace cgc::ir
