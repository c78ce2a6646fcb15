// An extent as a polynomial in the sizes, such as `h * w + 2 * ceil_div(n, 256)`, fitted to what trials found.
#pragma once

#include <functional>

#include "compiler/signature/trials.hpp"

namespace cgc::signature {

struct Formula {
    struct Term {
        std::vector<int> powers;  ///< Of each size.
        int64_t factor = 1;
        int64_t divisor = 1;
    };

    std::vector<Term> terms;  ///< The highest first.
    /// For each size, a number that it is rounded up to a multiple of before it is used.
    std::vector<int64_t> multiples;
    bool rounds_up = true;  ///< How terms divide.

    ir::Wide at(const Sizes& sizes) const;
    std::string text(const Draft& draft) const;
    bool is_constant() const;
};

/// Empty where it isn't known.
using Samples = std::function<std::optional<int64_t>(const Sizes&)>;

/// The polynomial through the samples at `base` and at multiples of the sizes in `varied`, if one of a low degree fits,
/// in each way that it may round between them. Whether any is right elsewhere is for the caller to test.
std::vector<Formula> fit(const Samples& samples, const Sizes& base, const std::vector<size_t>& varied);

/// `sizes` with one changed.
Sizes with(Sizes sizes, size_t index, int64_t value);

}  // namespace cgc::signature
