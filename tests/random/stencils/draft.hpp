// A program while it is being made: its habits, and the arrays and kernels that it has so far.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "tests/random/stencils/element.hpp"
#include "tests/random/stencils/grid.hpp"

namespace cgc::test::random::stencils {

/// What a stage does about neighbours beyond an end of an axis. A guarded one leaves out the cells that have any.
enum class Border { guarded, clamped, zero, periodic, mirrored };

/// What makes one stage almost a stencil.
enum class NearMiss {
    none,
    atomic,
    conditional_store,
    partial_grid,
    shifted_store,
    transposed_read,
    mirrored_read,
    fixed_read,
    second_pointer,
    // In these, a field's value is...
    index,
    divisor,
    loop_bound
};

/// Cells left out at each end of each axis.
struct Margins {
    std::array<int, 3> low = {};
    std::array<int, 3> high = {};

    bool operator==(const Margins&) const = default;
    bool is_empty() const { return *this == Margins{}; }
    int widest() const { return std::max(std::ranges::max(low), std::ranges::max(high)); }
};

struct Array {
    std::string name;
    Element type;
    std::string shape;
    std::string role;       ///< "in", "inout", "out", or none for a temporary.
    bool is_reset = false;  ///< Of a temporary: whether the graph starts by filling it.
};

/// A value for each cell.
struct Field {
    std::string pointer;  ///< In the graph.
    Element type;
    size_t array = 0;
    int planes = 1;  ///< How many fields `pointer` leads to.
    std::string plane = "0";
    Margins unwritten;  ///< No stage may read these.

    bool is(const Field& other) const { return pointer == other.pointer && plane == other.plane; }
};
using Fields = std::vector<Field>;

struct Draft {
    /// In a tame program every integer in memory is from 1 to this, so it can be an index or a divisor as it is.
    static constexpr int tame_limit = 7;

    explicit Draft(uint64_t seed) : dice(seed), grid(any_grid(dice)) {}

    Dice dice;
    Grid grid;
    Element type;
    std::array<Border, 3> borders = {};
    bool has_ghosts = false;
    bool passes_planes_apart = false;  ///< As a pointer each, and not as one for the array.
    bool is_tame = false;
    /// Floating-point values are folded into a range, not averaged, so that a small error grows.
    bool is_chaotic = false;
    int variety = 0;                      ///< How often a kernel departs from the program's style, in percent.
    uint64_t style = 0;                   ///< The seed of that style.
    NearMiss near_miss = NearMiss::none;  ///< Until a stage takes it.
    bool has_inner_source = false;        ///< Likewise.
    Fields coefficients;

    std::vector<Array> arrays;
    std::string code;
    std::set<std::string> idioms;
    int names = 0;
    int work = 0;  ///< About how many accesses a step makes for each cell.

    std::string new_name(const std::string& stem) { return stem + std::to_string(names++); }
    /// For choices that most of a program's kernels make alike.
    Dice style_dice(int topic) { return Dice(dice.chance(variety) ? dice.odd_number() : style + topic); }

    /// Adds the array unless it is there, and gives its name.
    std::string need(const Array& array) {
        if (std::ranges::count(arrays, array.name, &Array::name) == 0) arrays.push_back(array);
        return array.name;
    }

    /// `value`, of the working type, as it is stored.
    std::string stored(const Element& element, const std::string& value) const {
        if (is_tame && !element.is_floating())
            return fmt::format("({})(1 + ({}) % {})", element.name, value, tame_limit);
        return element.name == element.work ? value : fmt::format("({})({})", element.name, value);
    }
};

}  // namespace cgc::test::random::stencils
