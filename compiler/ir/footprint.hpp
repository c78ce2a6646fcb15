// What one launch touches, and which of its threads and blocks touch what. compiler/analysis finds it.
//
//     if (i < 1000) y[i] = x[i - 1] + x[i + 1];      // floats, launched as <<<4, 256>>>
//
// The *domain* is the 1,000 threads that do anything; each is an *element*. There are three *touches*. An *owner* is
// an element or a block, and a touch's *region* says which bytes each owner reaches: for `x[i - 1]`, element e
// reaches 4 bytes from 4 * e - 4.
//
//     a[(16 * blockIdx.y + threadIdx.y) * w + 16 * blockIdx.x + threadIdx.x] = 0;
//
// No stride leads from one block's tile to the next. But a block's number has two *digits*, blockIdx.x and blockIdx.y,
// and its region a *dimension* for each: its bytes are in rows 16 * blockIdx.y + [0, 15], and lie
// 64 * blockIdx.x + [0, 63] bytes into them.
#pragma once

#include <algorithm>
#include <memory>

#include "compiler/ir/stripe.hpp"
#include "compiler/kernels/effects/summary.hpp"

namespace cgc::ir {

/// Numbers the threads of a launch that have any effect as elements 0, 1, 2…, in the order in which they store.
/// Launches of any shape can then be run element by element.
struct Domain {
    /// One index, which for element e is e / weight % radix. The three are i64, known by launch; wherever there is an
    /// element, `weight` is positive.
    struct Digit {
        enum class Kind { global, thread, block };
        Kind kind = Kind::global;
        int axis = 0;
        Expr weight;
        std::optional<Expr> radix;  ///< Empty for the last digit.
        Expr extent;                ///< Elements whose digit is not below this have no thread.
        Wide first = 0;             ///< Those whose digit is below this have one, but it does nothing.

        bool has_gaps() const { return radix && *radix != extent; }
    };

    std::vector<Digit> digits;  ///< Other indices are 0.
    Expr count;                 ///< i64, at least 0. With one digit, this and its extent may be device values.
    /// The grid that the kernel is told of. A grid-stride loop gets one so large that it makes a single trip.
    std::array<Expr, 3> grid;
};

/// Where one digit of the owner shows in an address. Each byte b that the owner touches has the *coordinate*
/// (b - origin) % period / unit, rounding down, and that is `base + stride * digit + k` for some k in `offset`.
struct Dimension {
    uint32_t digit = 0;  ///< From the lowest.
    Sum origin;
    Sum period;  ///< 0 for no remainder.
    Sum unit{1};
    Sum base;
    Wide stride = 0;
    Interval offset;
    Interval coordinates;  ///< Over all owners.

    bool operator==(const Dimension&) const = default;
};

/// Owner n touches `size` bytes from `base + stride * n + k`, for some k in `offset` that is `offset.low` plus a
/// multiple of `period`.
struct Region {
    Expr base;
    Wide stride = 0;
    Interval offset;
    Wide period = 0;
    uint32_t size = 0;
    Interval owners;
    /// Owner n has the digits d0, d1, d2… if it is d0 + radices[0] * (d1 + radices[1] * (d2…)).
    std::vector<Sum> radices;
    /// More that is true of the same bytes; a digit may have none, or several. Whatever renumbers the owners or adds
    /// bytes must clear these.
    std::vector<Dimension> dimensions;

    bool operator==(const Region&) const = default;
};

/// One access of the kernel, to one of the buffers that it may reach.
struct Touch {
    std::optional<BufferId> buffer;  ///< Empty for anything that a stored pointer may lead to.
    uint64_t begin = 0;
    uint64_t end = UINT64_MAX;
    const kernels::Access* access = nullptr;
    bool is_only_target = false;  ///< The access can go to no other buffer.
    bool has_offset = false;      ///< Its address is known as a sum of terms, and not only by its buffer.
    Wide stray_bytes = 0;         ///< How far outside the buffer its addresses may lie.
    std::optional<Region> per_element;
    std::optional<Region> per_block;
    Wide step = 0;  ///< From one element's address to the next one's in its row, as far as that is known.
    bool is_redirectable = false;  ///< Through its site, which always names the same bytes of its element.
    bool is_universal = false;     ///< Every element's thread makes it, or another to the same bytes.
    std::vector<Stripe> stripes;   ///< Its bytes are in all of these, as well as from `begin` up to `end`.
};

struct Footprint {
    std::vector<Touch> touches;  ///< In program order.
    std::optional<Domain> domain;
    std::string why_no_domain;
    /// Where `domain` has gaps, as over the interior of a padded array: the same launch, numbered without them.
    std::shared_ptr<const Footprint> without_gaps;
    std::vector<Wide> trips;            ///< The most that each of the summary's loops makes.
    bool has_other_effects = false;     ///< It may print or trap.
    bool has_uniform_barriers = false;  ///< A block's threads all reach the same barriers and warp operations.

    static constexpr Wide short_loop = 8;
    bool has_long_loops() const {
        return std::ranges::any_of(trips, [](Wide most) { return most > short_loop; });
    }
    bool loses_track() const {
        return std::ranges::any_of(touches, [](const Touch& touch) { return !touch.buffer; });
    }
};

}  // namespace cgc::ir
