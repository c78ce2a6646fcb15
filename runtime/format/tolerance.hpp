// How results are compared with those of the unoptimised graph.
#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/format/scalar.hpp"

namespace cgc::format {

/// The least tolerance at which two values agree: their difference over max(1, |expected|). It is infinite for
/// integers that differ. NaN equals NaN.
inline double disagreement(Scalar found, Scalar expected) {
    if (found.bits == expected.bits) return 0;
    if (!is_floating(expected.type)) return INFINITY;
    const double a = found.as_double(), b = expected.as_double();
    if (!std::isfinite(a) || !std::isfinite(b)) return std::isnan(a) && std::isnan(b) ? 0 : INFINITY;
    return std::abs(a - b) / std::max(1.0, std::abs(b));
}

inline bool agree(Scalar found, Scalar expected, double tolerance) {
    const double least = disagreement(found, expected);
    return least == 0 || (std::isfinite(least) && least <= tolerance);
}

}  // namespace cgc::format
