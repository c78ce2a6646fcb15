// The cells that all of a program's fields have, and where each lies in memory.
// Axes are numbered x, y, z. Coordinates run from 0 to nx, ny and nz, ghost cells included.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "tests/random/dice.hpp"
#include "tests/random/stencils/text.hpp"

namespace cgc::test::random::stencils {

/// An expression for each axis.
using Point = std::array<std::string, 3>;

inline std::string coordinate(int axis) { return {"xyz"[axis]}; }
inline std::string extent(int axis) { return "n" + coordinate(axis); }
inline Point here() { return {"x", "y", "z"}; }

struct Grid {
    enum class Sizes { parameters, constants, macros };

    int rank = 2;
    int radius = 1;  ///< No stage reads further, apart from the near misses.
    std::array<int, 3> largest = {1, 1, 1};
    std::array<int, 3> smallest = {1, 1, 1};  ///< Less than `largest` where the size is set at launch.
    Sizes sizes = Sizes::parameters;
    bool column_major = false;
    int padding = 0;           ///< Unused elements after each row.
    bool interleaved = false;  ///< Whether the planes of an array alternate element by element.

    int cell_count() const { return largest[0] * largest[1] * largest[2]; }
    bool is_bounded(int axis) const { return smallest[axis] != largest[axis]; }
    /// From the one whose cells are adjacent in memory.
    std::vector<int> axes() const;

    std::string stride(int axis) const;
    std::string plane_size() const;
    std::string index(const Point& at) const;
    /// From an index within a plane to one within the array.
    std::string in_plane(const std::string& index, const std::string& plane, const std::string& planes) const;
    /// "[3][ny][nx + 5]".
    std::string shape(int planes) const;
    /// `form` for each axis, with commas: "int n{}" gives "int nx, int ny".
    std::string each(const std::string& form) const;
    std::string list(const Point& at) const;

    /// The sizes, unless they are parameters, and the macros, functions and classes that kernels may use.
    std::string preamble() const;
};

Grid any_grid(Dice& dice);

}  // namespace cgc::test::random::stencils
