#include "tests/random/stencils/grid.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace cgc::test::random::stencils {
namespace {

/// With its padding.
std::string length(const Grid& grid, int axis) {
    return plus(extent(axis), axis == grid.axes().front() ? grid.padding : 0);
}

/// Mostly near the low end, which is quicker to run.
int any_extent(Dice& dice, int rank) {
    if (rank < 3 && dice.chance(8)) return dice.pick({20, 31, 32, 33, 64, 128, 256});
    if (rank == 1) return 200 + dice.below(dice.pick({800, 5000}));
    if (rank == 2) return 40 + dice.below(dice.pick({60, 120, 120, 261}));
    return 12 + dice.below(dice.pick({12, 24, 37}));
}

}  // namespace

std::vector<int> Grid::axes() const {
    std::vector<int> order(rank);
    for (int at = 0; at < rank; ++at) order[at] = column_major ? rank - 1 - at : at;
    return order;
}

std::string Grid::stride(int axis) const {
    std::vector<std::string> factors;
    for (const int inner : axes()) {
        if (inner == axis) break;
        factors.push_back(grouped(length(*this, inner)));
    }
    return factors.empty() ? "1" : fmt::format("{}", fmt::join(factors, " * "));
}

std::string Grid::plane_size() const { return stride(rank); }

std::string Grid::index(const Point& at) const {
    const std::vector<int> order = axes();
    std::string text = at[order.back()];
    for (int place = rank - 2; place >= 0; --place) {
        const int axis = order[place];
        text = fmt::format("{} * {} + {}", grouped(text), grouped(length(*this, axis)), grouped(at[axis]));
    }
    return text;
}

std::string Grid::in_plane(const std::string& index, const std::string& plane, const std::string& planes) const {
    if (planes == "1") return index;
    return interleaved ? fmt::format("{} * {} + {}", grouped(index), planes, plane)
                       : fmt::format("{} * {} + {}", plane, plane_size(), grouped(index));
}

std::string Grid::shape(int planes) const {
    std::string text;
    for (const int axis : axes()) text.insert(0, fmt::format("[{}]", length(*this, axis)));
    if (planes == 1) return text;
    return interleaved ? fmt::format("{}[{}]", text, planes) : fmt::format("[{}]{}", planes, text);
}

std::string Grid::each(const std::string& form) const {
    Point parts;
    for (int axis = 0; axis < rank; ++axis) parts[axis] = fmt::format(fmt::runtime(form), coordinate(axis));
    return list(parts);
}

std::string Grid::list(const Point& at) const {
    return fmt::format("{}", fmt::join(at.begin(), at.begin() + rank, ", "));
}

std::string Grid::preamble() const {
    std::string text = fmt::format(
        R"(cuda {{
#define INDEX({0}) ({1})
__device__ inline int index_of({2}, {3}) {{ return {4}; }}
__device__ inline int clamped(int at, int n) {{ return at < 0 ? 0 : at >= n ? n - 1 : at; }}
__device__ inline int wrapped(int at, int n) {{ if (at < 0) at += n; if (at >= n) at -= n; return at; }}
__device__ inline int mirrored(int at, int n) {{ return at < 0 ? -at : at >= n ? 2 * n - 2 - at : at; }}
template <class T, int Planes>
struct View {{
    T* data;
    {5};
    __device__ T& operator()({2}, int plane = 0) const {{ return data[{6}]; }}
}};
}}
)",
        each("{}"), index({"(x)", "(y)", "(z)"}), each("int {}"), each("int n{}"), index(here()), "int " + each("n{}"),
        in_plane(index(here()), "plane", "Planes"));
    for (int axis = 0; axis < rank && sizes != Sizes::parameters; ++axis) {
        text += sizes == Sizes::constants ? fmt::format("const int {} = {};\n", extent(axis), largest[axis])
                                          : fmt::format("cuda {{\n#define {} {}\n}}\n", extent(axis), largest[axis]);
    }
    return text;
}

Grid any_grid(Dice& dice) {
    Grid grid;
    grid.rank = dice.pick({1, 1, 2, 2, 2, 2, 2, 2, 3, 3});
    grid.radius = dice.pick({1, 1, 1, 1, 1, 2, 2, 3, 4});
    const int least = std::max(12, 4 * grid.radius + 4);
    for (int axis = 0; axis < grid.rank; ++axis) grid.largest[axis] = std::max(least, any_extent(dice, grid.rank));
    grid.smallest = grid.largest;
    if (dice.chance(10)) {
        grid.smallest[dice.below(grid.rank)] = least;
    } else {
        grid.sizes =
            dice.pick({Grid::Sizes::parameters, Grid::Sizes::parameters, Grid::Sizes::constants, Grid::Sizes::macros});
    }
    grid.column_major = grid.rank > 1 && dice.chance(25);
    if (grid.rank > 1 && dice.chance(25)) {
        grid.padding = dice.pick({1, 3, 8, 32 - grid.largest[grid.axes().front()] % 32});
    }
    grid.interleaved = dice.chance(20);
    return grid;
}

}  // namespace cgc::test::random::stencils
