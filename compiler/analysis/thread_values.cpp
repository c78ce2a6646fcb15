#include "compiler/analysis/thread_values.hpp"

#include <llvm/ADT/APInt.h>
#include <llvm/Support/MathExtras.h>

#include <bit>

namespace cgc::analysis {
namespace {

using ir::Interval;
using ir::Wide;
using kernels::TermOp;

constexpr size_t most_choices = 32;
/// Threads whose data straddles a limit are taken one by one, up to this many.
constexpr int64_t widest_band = 16;
/// A smaller divisor more likely picks a colour than a row.
constexpr int64_t least_radix = 8;
/// Kinds of data that no TermOp has.
enum : int64_t { unwrapped_kind = -1, scaled_kind = -2, wrapped_kind = -3 };

int64_t wrapping_sum(int64_t a, int64_t b) { return static_cast<int64_t>(Wide{a} + b); }
int64_t wrapping_product(int64_t a, int64_t b) { return static_cast<int64_t>(Wide{a} * b); }

void tidy(std::vector<int64_t>& choices) {
    std::ranges::sort(choices);
    choices.erase(std::ranges::unique(choices).begin(), choices.end());
    if (choices.size() > most_choices) choices.clear();
}

std::vector<int64_t> choices_of(const ThreadValue& value) {
    return value.data == 0 ? std::vector<int64_t>{0} : value.choices;
}

bool is_comparison(TermOp op) {
    return op == TermOp::equal || op == TermOp::unsigned_less || op == TermOp::signed_less;
}

/// Empty where the device leaves the result open.
std::optional<int64_t> compute(TermOp op, int bits, int64_t left, int64_t right) {
    const llvm::APInt a(bits, left, true, true), b(bits, right, true, true);
    const auto unless = [](bool is_open, const auto& result) {
        return is_open ? std::nullopt : std::optional(result().getSExtValue());
    };
    switch (op) {
        case TermOp::multiply: return (a * b).getSExtValue();
        case TermOp::unsigned_divide: return unless(b.isZero(), [&] { return a.udiv(b); });
        case TermOp::signed_divide: return unless(b.isZero(), [&] { return a.sdiv(b); });
        case TermOp::unsigned_remainder: return unless(b.isZero(), [&] { return a.urem(b); });
        case TermOp::signed_remainder: return unless(b.isZero(), [&] { return a.srem(b); });
        case TermOp::shift_left: return unless(b.uge(bits), [&] { return a.shl(b); });
        case TermOp::unsigned_shift_right: return unless(b.uge(bits), [&] { return a.lshr(b); });
        case TermOp::signed_shift_right: return unless(b.uge(bits), [&] { return a.ashr(b); });
        case TermOp::bit_and: return (a & b).getSExtValue();
        case TermOp::bit_or: return (a | b).getSExtValue();
        case TermOp::bit_xor: return (a ^ b).getSExtValue();
        case TermOp::zero_extend: return static_cast<int64_t>(a.getZExtValue());
        case TermOp::sign_extend: return a.getSExtValue();
        case TermOp::unsigned_min: return llvm::APIntOps::umin(a, b).getSExtValue();
        case TermOp::unsigned_max: return llvm::APIntOps::umax(a, b).getSExtValue();
        case TermOp::signed_min: return llvm::APIntOps::smin(a, b).getSExtValue();
        case TermOp::signed_max: return llvm::APIntOps::smax(a, b).getSExtValue();
        case TermOp::equal: return a == b;
        case TermOp::unsigned_less: return a.ult(b);
        case TermOp::signed_less: return a.slt(b);
        case TermOp::logical_not: return a.isZero();
        default: return std::nullopt;
    }
}

}  // namespace

uint32_t ThreadArithmetic::name_of_list(std::vector<int64_t> parts) {
    return names_.try_emplace(std::move(parts), names_.size() + 1).first->second;
}

uint32_t ThreadArithmetic::name(const ThreadValue& value) {
    std::vector<int64_t> parts{value.constant, value.buffer ? int64_t{*value.buffer} : -1, value.data};
    parts.insert(parts.end(), value.factors.begin(), value.factors.end());
    return name_of_list(std::move(parts));
}

ThreadValue ThreadArithmetic::opaque(int64_t kind, int bits, const ThreadValue& a, const ThreadValue& b) {
    // An address counts as a position, since a tile moves it.
    return {.data = name_of_list({kind, bits, name(a), name(b)}),
            .choices = bits == 1 ? std::vector<int64_t>{0, 1} : std::vector<int64_t>{},
            .is_loaded = a.is_loaded || b.is_loaded,
            .data_moves = a.moves() || b.moves() || a.buffer || b.buffer};
}

ThreadValue ThreadArithmetic::one_of(std::vector<int64_t> results, int64_t kind, const ThreadValue& a,
                                     const ThreadValue& b) {
    tidy(results);
    if (results.size() == 1) return {results[0]};
    ThreadValue value = opaque(kind, 0, a, b);
    value.choices = std::move(results);
    return value;
}

/// The same modulo 2^bits, with the smallest numbers. A truth value is 0 or 1.
ThreadValue ThreadArithmetic::wrapped(ThreadValue value, int bits) {
    const auto wrap = [&](int64_t& number) { number = bits == 1 ? number & 1 : llvm::SignExtend64(number, bits); };
    wrap(value.constant);
    std::ranges::for_each(value.factors, wrap);
    const std::vector<int64_t> choices = value.choices;
    std::ranges::for_each(value.choices, wrap);
    if (value.choices != choices) value.data = name_of_list({wrapped_kind, value.data, bits});
    return value;
}

Interval ThreadArithmetic::range_of_atom(size_t atom) const {
    if (atom < ThreadValue::first_thread_index) return {box.low[atom], box.high[atom]};
    const Index& index = indices[atom % ir::axis_count];
    return {0, (atom < ThreadValue::first_block_index ? index.threads : index.blocks) - 1};
}

Interval ThreadArithmetic::range(const ThreadValue& value) const {
    if (!value.is_bounded() || value.buffer) return {};
    const auto [least, most] = std::ranges::minmax(choices_of(value));
    Interval all{Wide{value.constant} + least, Wide{value.constant} + most};
    for (size_t atom = 0; atom < value.factors.size(); ++atom) {
        if (value.factors[atom] != 0) all = all + Interval::point(value.factors[atom]) * range_of_atom(atom);
    }
    return all;
}

/// With its numbers in place of the coordinates that have only one.
ThreadValue ThreadArithmetic::pinned(ThreadValue value) const {
    for (int axis = 0; axis < ir::axis_count; ++axis) {
        if (box.extent(axis) != 1) continue;
        value.constant = wrapping_sum(value.constant, wrapping_product(value.factors[axis], box.low[axis]));
        value.factors[axis] = 0;
    }
    return value;
}

std::vector<int64_t> ThreadArithmetic::listed(const ThreadValue& value) const {
    const ThreadValue fixed = pinned(value);
    if (fixed.has_factors() || fixed.buffer) return {};
    std::vector<int64_t> all = choices_of(fixed);
    for (int64_t& choice : all) choice = wrapping_sum(choice, fixed.constant);
    return all;
}

ThreadValue ThreadArithmetic::scaled(ThreadValue value, int64_t factor) {
    if (factor == 1) return value;
    if (factor == 0) return {};
    if (value.buffer) return opaque(scaled_kind, 64, value, {factor});
    const auto scale = [&](int64_t& number) { number = wrapping_product(number, factor); };
    scale(value.constant);
    std::ranges::for_each(value.factors, scale);
    std::ranges::for_each(value.choices, scale);
    if (value.data != 0) value.data = name_of_list({scaled_kind, value.data, factor});
    return value;
}

ThreadValue ThreadArithmetic::sum(const ThreadValue& a, const ThreadValue& b) {
    constexpr auto kind = static_cast<int64_t>(TermOp::add);
    if (a.buffer && b.buffer) return opaque(kind, 64, a, b);
    ThreadValue total{.constant = wrapping_sum(a.constant, b.constant),
                      .buffer = a.buffer ? a.buffer : b.buffer,
                      .data = a.data != 0 && b.data != 0 ? name_of_list({kind, a.data, b.data}) : a.data + b.data,
                      .is_loaded = a.is_loaded || b.is_loaded,
                      .data_moves = a.data_moves || b.data_moves};
    std::ranges::transform(a.factors, b.factors, total.factors.begin(), wrapping_sum);
    if (total.data != 0) {
        for (const int64_t left : choices_of(a)) {
            for (const int64_t right : choices_of(b)) total.choices.push_back(wrapping_sum(left, right));
        }
        tidy(total.choices);
    }
    for (int axis = 0; axis < ir::axis_count; ++axis) {
        int64_t &by_thread = total.factors[ThreadValue::first_thread_index + axis],
                &by_block = total.factors[ThreadValue::first_block_index + axis];
        if (by_thread == 0 || by_block != wrapping_product(by_thread, indices[axis].threads)) continue;
        by_block = 0;
        const int64_t factor = std::exchange(by_thread, 0);
        total = sum(total, scaled(indices[axis].global, factor));
    }
    return total;
}

std::optional<bool> ThreadArithmetic::is_below(const ThreadValue& value, Wide limit) {
    const auto answer = [&](Interval all) {
        return all.high < limit || all.low >= limit ? std::optional(all.high < limit) : std::nullopt;
    };
    const Interval all = range(value);
    if (answer(all) || all == Interval{} || refinement) return answer(all);

    const auto swing = [&](int axis) { return Wide{std::abs(value.factors[axis])} * (box.extent(axis) - 1); };
    const int axis = std::ranges::max({0, 1, 2}, {}, swing);
    ThreadValue others = value;
    const Wide factor = std::exchange(others.factors[axis], 0), step = factor < 0 ? -factor : factor;
    const Interval rest = range(others);
    // A diagonal would take a cut for every row.
    if (swing(axis) == 0 || rest.high - rest.low >= (pinned(others).has_factors() ? step : widest_band * step))
        return std::nullopt;
    const auto answer_at = [&](int64_t coordinate) { return answer(rest + Interval::point(factor * coordinate)); };
    int64_t same = box.low[axis], other = box.high[axis];
    const std::optional<bool> first = answer_at(same);
    if (!first) other = same + 1;
    while (other - same > 1) (answer_at((same + other) / 2) == first ? same : other) = (same + other) / 2;
    refinement = {Refinement::Kind::cut, axis, other};
    return std::nullopt;
}

ThreadValue ThreadArithmetic::exact(const ThreadValue& value, int bits, bool is_signed) {
    const Interval type = Interval::of_bits(bits, is_signed), all = range(value);
    const Wide modulus = Wide{1} << bits;
    if (all.high - all.low < modulus) {
        const Wide shift = ir::floor_div(all.low - type.low, modulus) * modulus, constant = value.constant - shift;
        if (is_below(value, type.high + shift + 1) == true && Interval::of_bits(64, true).contains(constant)) {
            ThreadValue shifted = value;
            shifted.constant = static_cast<int64_t>(constant);
            return shifted;
        }
    }
    return opaque(unwrapped_kind, 64, value, {is_signed ? -bits : bits});
}

/// Comparisons, least and greatest.
std::optional<ThreadValue> ThreadArithmetic::compare(TermOp op, int bits, const ThreadValue& a, const ThreadValue& b) {
    if (op == TermOp::equal) {
        const ThreadValue difference = exact(wrapped(sum(a, scaled(b, -1)), bits), bits, true);
        const std::optional<bool> is_negative = is_below(difference, 0), is_not_positive = is_below(difference, 1);
        if (is_negative == true || is_not_positive == false) return ThreadValue{0};
        return is_negative && is_not_positive ? std::optional(ThreadValue{1}) : std::nullopt;
    }
    const bool is_signed = op == TermOp::signed_less || op == TermOp::signed_min || op == TermOp::signed_max;
    const ThreadValue left = exact(a, bits, is_signed), right = exact(b, bits, is_signed);
    // So that the difference doesn't wrap.
    const Interval moderate = Interval::of_bits(62, true);
    if (!moderate.contains(range(left)) || !moderate.contains(range(right))) return std::nullopt;
    const ThreadValue difference = sum(left, scaled(right, -1));
    if (is_comparison(op)) {
        const std::optional<bool> is_less = is_below(difference, 0);
        return is_less ? std::optional(ThreadValue{*is_less}) : std::nullopt;
    }
    const bool is_min = op == TermOp::signed_min || op == TermOp::unsigned_min;
    // Where the two are equal, the one that moves is kept, so that the border stays thin.
    const std::optional<bool> is_less = is_below(difference, a.has_factors() == is_min ? 1 : 0);
    return is_less ? std::optional(*is_less == is_min ? a : b) : std::nullopt;
}

/// Rounds down.
std::optional<ThreadValue> ThreadArithmetic::divide(const ThreadValue& dividend, int64_t divisor,
                                                    bool wants_remainder) {
    ThreadValue whole, rest = dividend;
    for (size_t atom = 0; atom < rest.factors.size(); ++atom) {
        if (rest.factors[atom] % divisor == 0) whole.factors[atom] = std::exchange(rest.factors[atom], 0) / divisor;
    }
    const Interval left_over = range(rest);
    if (!Interval::of_bits(62, true).contains(left_over)) return std::nullopt;
    whole.constant = static_cast<int64_t>(ir::floor_div(left_over.low, divisor));
    if (left_over.high - left_over.low < 2 * Wide{divisor}) {
        if (is_below(rest, (Wide{whole.constant} + 1) * divisor) != true) return std::nullopt;
        rest.constant -= whole.constant * divisor;
        return wants_remainder ? rest : whole;
    }
    for (int axis = 0; axis < ir::axis_count && may_factorise && !refinement && divisor >= least_radix; ++axis) {
        if (rest.factors[axis] == 1 && box.extent(axis) > divisor)
            refinement = {Refinement::Kind::factorise, axis, divisor};
    }
    return std::nullopt;
}

/// Divisions, shifts to the right and masks.
std::optional<ThreadValue> ThreadArithmetic::divide(TermOp op, int bits, const ThreadValue& a, int64_t b) {
    const bool is_shift = op == TermOp::unsigned_shift_right || op == TermOp::signed_shift_right;
    if (b < 0 || b >= (is_shift ? std::min(bits, 62) : INT64_MAX)) return std::nullopt;
    if (op == TermOp::bit_and)
        return std::has_single_bit(static_cast<uint64_t>(b + 1)) ? divide(a, b + 1, true) : std::nullopt;
    if (is_shift) return divide(exact(a, bits, op == TermOp::signed_shift_right), int64_t{1} << b, false);
    const ThreadValue dividend = exact(a, bits, op == TermOp::signed_divide || op == TermOp::signed_remainder);
    const bool wants_remainder = op == TermOp::signed_remainder || op == TermOp::unsigned_remainder;
    const std::optional<bool> is_negative = b == 0 ? std::nullopt : is_below(dividend, 0);
    if (!is_negative) return std::nullopt;
    const int64_t sign = *is_negative ? -1 : 1;
    const std::optional<ThreadValue> result = divide(scaled(dividend, sign), b, wants_remainder);
    return result ? std::optional(scaled(*result, sign)) : std::nullopt;
}

/// Empty unless the result is affine.
std::optional<ThreadValue> ThreadArithmetic::follow(TermOp op, int bits, const ThreadValue& a, const ThreadValue& b) {
    switch (op) {
        case TermOp::add: return sum(a, b);
        case TermOp::subtract: return sum(a, scaled(b, -1));
        case TermOp::multiply:
            if (b.is_constant()) return scaled(a, b.constant);
            return a.is_constant() ? std::optional(scaled(b, a.constant)) : std::nullopt;
        case TermOp::shift_left:
            if (!b.is_constant() || b.constant < 0 || b.constant >= std::min(bits, 62)) return std::nullopt;
            return scaled(a, int64_t{1} << b.constant);
        case TermOp::zero_extend:
        case TermOp::sign_extend: return exact(a, bits, op == TermOp::sign_extend);
        case TermOp::equal:
        case TermOp::unsigned_less:
        case TermOp::signed_less:
        case TermOp::unsigned_min:
        case TermOp::unsigned_max:
        case TermOp::signed_min:
        case TermOp::signed_max: return compare(op, bits, a, b);
        case TermOp::bit_and:
            if (a.is_constant()) return divide(op, bits, b, a.constant);
            [[fallthrough]];
        case TermOp::unsigned_divide:
        case TermOp::signed_divide:
        case TermOp::unsigned_remainder:
        case TermOp::signed_remainder:
        case TermOp::unsigned_shift_right:
        case TermOp::signed_shift_right: return b.is_constant() ? divide(op, bits, a, b.constant) : std::nullopt;
        default: return std::nullopt;
    }
}

ThreadValue ThreadArithmetic::apply(TermOp op, int bits, const ThreadValue& a, const ThreadValue& b) {
    const bool extends = op == TermOp::zero_extend || op == TermOp::sign_extend;
    const int result_bits = is_comparison(op) ? 1 : extends ? 64 : bits;
    if (op == TermOp::truncate && bits > 1 && !a.buffer) return wrapped(a, bits);
    if (op == TermOp::truncate) return opaque(static_cast<int64_t>(op), bits, a);
    // No buffer starts at address 0.
    if (op == TermOp::equal && a.buffer && !a.moves() && a.data == 0 && b.is_constant() && b.constant == 0) return {0};

    const std::optional<ThreadValue> affine = bits > 1 ? follow(op, bits, a, b) : std::nullopt;
    if (affine && (affine->is_bounded() || !extends)) return wrapped(*affine, result_bits);
    const int64_t kind = static_cast<int64_t>(op) + int64_t{256} * bits;
    std::vector<int64_t> results;
    for (const int64_t left : listed(a)) {
        for (const int64_t right : listed(b)) {
            const std::optional<int64_t> result = compute(op, bits, left, right);
            if (!result) return opaque(kind, result_bits, a, b);
            results.push_back(result_bits == 1 ? *result & 1 : *result);
        }
    }
    return results.empty() ? opaque(kind, result_bits, a, b) : one_of(std::move(results), kind, a, b);
}

ThreadValue ThreadArithmetic::select(int bits, const ThreadValue& truth, ThreadValue if_true, ThreadValue if_false) {
    constexpr auto kind = static_cast<int64_t>(TermOp::select);
    const bool is_pinned = if_true.factors != if_false.factors;
    if (is_pinned) {
        if_true = pinned(if_true);
        if_false = pinned(if_false);
    }
    if (if_true.factors != if_false.factors || if_true.buffer != if_false.buffer) {
        ThreadValue lost = opaque(kind, bits, truth, opaque(kind, bits, if_true, if_false));
        lost.data_moves = true;
        return lost;
    }
    const int64_t gap = wrapping_sum(if_false.constant, wrapping_product(if_true.constant, -1));
    if (gap == 0 && if_true.data == 0 && if_false.data == 0) return if_true;
    ThreadValue result = if_true;
    result.data = name_of_list({kind, name(truth), if_true.data, if_false.data, gap});
    result.is_loaded = truth.is_loaded || if_true.is_loaded || if_false.is_loaded;
    result.data_moves = truth.moves() || if_true.data_moves || if_false.data_moves || is_pinned;
    result.choices = choices_of(if_true);
    for (const int64_t choice : choices_of(if_false)) result.choices.push_back(wrapping_sum(choice, gap));
    if (!if_true.is_bounded() || !if_false.is_bounded()) result.choices.clear();
    tidy(result.choices);
    return wrapped(result, bits);
}

}  // namespace cgc::analysis
