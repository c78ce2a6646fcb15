#include "compiler/elaborate/counters.hpp"

#include <algorithm>

namespace cgc::elaborate {

std::optional<Counter> as_counter(ir::ExprPool& exprs, Expr first, Expr current, Expr next, Expr again) {
    const ir::ExprNode step = exprs[next], test = exprs[again];
    if (!exprs.as_integer(first) || step.op != Op::add || step.operands[0] != current ||
        !exprs.as_integer(step.operands[1]) ||
        (test.op != Op::less && test.op != Op::less_equal && test.op != Op::not_equal)) {
        return std::nullopt;
    }
    const bool rises = exprs.as_integer(test.operands[1]).has_value();
    const Expr tested = test.operands[rises ? 0 : 1], limit = test.operands[rises ? 1 : 0];
    if (!exprs.as_integer(limit) || tested != exprs.convert(next, exprs.type(tested))) return std::nullopt;

    const ScalarType as_signed = format::size_of(step.type) == 8 ? ScalarType::i64 : ScalarType::i32;
    return Counter{.first = exprs.range(first).low,
                   .stride = exprs.range(exprs.convert(step.operands[1], as_signed)).low,
                   .limit = exprs.range(limit).low,
                   .comparison = test.op,
                   .direction = rises ? 1 : -1,
                   .type = step.type,
                   .values = ir::Interval::of_type(step.type).intersect(ir::Interval::of_type(exprs.type(tested)))};
}

std::optional<uint64_t> count_trips(const Counter& counter) {
    const ir::Wide speed = counter.stride * counter.direction;
    if (!counter.is_ordered() || speed <= 0) return std::nullopt;
    const ir::Wide trips = std::max<ir::Wide>(1, ir::ceil_div(counter.distance(), speed));
    if (!counter.values.contains(counter.first) || !counter.values.contains(counter.first + trips * counter.stride))
        return std::nullopt;
    return static_cast<uint64_t>(trips);
}

bool misses_limit(const Counter& counter) {
    if (counter.values != ir::Interval::of_type(counter.type)) return false;
    const bool wraps = !format::is_signed(counter.type);
    const ir::Wide speed = counter.stride * counter.direction, gap = counter.limit - counter.first;
    if (counter.is_ordered()) return !wraps && speed < 0 && counter.distance() > speed;
    // Wrapping keeps the bits below the stride's lowest.
    if (wraps) return gap % (counter.stride & -counter.stride) != 0;
    return gap % counter.stride != 0 || gap / counter.stride <= 0;
}

}  // namespace cgc::elaborate
