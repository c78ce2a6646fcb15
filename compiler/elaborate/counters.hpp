// What can be told of a device loop's trips from a value that counts them.
#pragma once

#include "compiler/elaborate/value.hpp"

namespace cgc::elaborate {

/// A value that takes constant steps, in a loop that goes on while it compares in some way with a constant.
struct Counter {
    ir::Wide first, stride, limit;
    Op comparison;
    ir::Wide direction;  ///< 1 for `counter < limit`, and -1 for `limit < counter`.
    ScalarType type;
    ir::Interval values;  ///< Those that the comparison sees as they are.

    /// How far it must go, in its direction, for an ordering to fail.
    ir::Wide distance() const { return (limit - first) * direction + (comparison == Op::less_equal ? 1 : 0); }
    bool is_ordered() const { return comparison == Op::less || comparison == Op::less_equal; }
};

/// `current` is the value at the top of a trip. The loop goes on with `next` if `again` holds.
std::optional<Counter> as_counter(ir::ExprPool& exprs, Expr first, Expr current, Expr next, Expr again);
std::optional<uint64_t> count_trips(const Counter& counter);
/// Whether the counter steps over its limit, or away from it. Only an unsigned one may wrap round.
bool misses_limit(const Counter& counter);

}  // namespace cgc::elaborate
