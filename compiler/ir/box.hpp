// Boxes of integer points in up to three dimensions. An axis that isn't used holds only 0.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace cgc::ir {

inline constexpr int axis_count = 3;

using Point = std::array<int64_t, axis_count>;

inline int64_t volume(const Point& extents) { return extents[0] * extents[1] * extents[2]; }

/// The points from `low` to `high`, both included.
struct Box {
    Point low{0, 0, 0};
    Point high{-1, -1, -1};

    static Box at(const Point& point) { return {point, point}; }

    int64_t extent(int axis) const { return std::max<int64_t>(0, high[axis] - low[axis] + 1); }
    int64_t volume() const { return extent(0) * extent(1) * extent(2); }
    bool empty() const { return volume() == 0; }

    Box intersect(const Box& other) const {
        Box both;
        for (int axis = 0; axis < axis_count; ++axis) {
            both.low[axis] = std::max(low[axis], other.low[axis]);
            both.high[axis] = std::min(high[axis], other.high[axis]);
        }
        return both.empty() ? Box{} : both;
    }

    Box hull(const Box& other) const {
        if (empty() || other.empty()) return empty() ? other : *this;
        Box both;
        for (int axis = 0; axis < axis_count; ++axis) {
            both.low[axis] = std::min(low[axis], other.low[axis]);
            both.high[axis] = std::max(high[axis], other.high[axis]);
        }
        return both;
    }

    bool meets(const Box& other) const { return !intersect(other).empty(); }
    bool contains(const Box& other) const { return other.empty() || intersect(other) == other; }
    auto operator<=>(const Box&) const = default;
};

}  // namespace cgc::ir
