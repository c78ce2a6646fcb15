// Launches that update arrays on one grid of cells, each cell from its neighbours. compiler/analysis finds these.
//
//     ghosts<<<n / 256, 256>>>(u);            two *parts*:  u[0][x] = u[1][x];   u[n + 1][x] = u[n][x];
//     diffuse<<<grid, block>>>(u, v);         one part:     v[y][x] = f(u[y][x], u[y - 1][x], u[y][x - 1]…);
//
// The launches are the *steps* of a *trip*, which a loop may repeat. Each array that they write has a *field* for each
// of its planes. Axis 0 is the one along which cells are nearest in memory.
#pragma once

#include <map>
#include <set>

#include "compiler/ir/box.hpp"
#include "compiler/ir/expr.hpp"

namespace cgc::ir {

/// Part of a digit of a launch's domain: the digit is the sum of its coordinates, each times its weight.
/// The digit after the domain's last is the trip of the kernel's loop over an axis.
struct ThreadCoordinate {
    uint32_t digit = 0;
    int64_t weight = 1;
    int64_t extent = 1;

    auto operator<=>(const ThreadCoordinate&) const = default;
};

/// The trips of a loop over an axis that has no more are followed one by one, and work on planes.
inline constexpr int64_t most_unpicked_trips = 20;

/// A launch's argument, and the offset of a field in it.
using ArgumentField = std::pair<uint32_t, uint32_t>;

struct Field {
    BufferId buffer = 0;
    int64_t start = 0;  ///< In bytes, as are the next three.
    int64_t bytes = 0;
    Point strides{};
    uint32_t word = 1;  ///< Cells are moved in pieces of this size.

    Box touched;
    Box written;
    Box dead;  ///< What each trip overwrites before it reads the field.
    bool is_read_later = true;

    int64_t cell_bytes() const { return strides[0]; }
    bool is_loaded() const { return dead != touched; }
    /// Whether one trip passes values to the next.
    bool is_carried() const { return !dead.contains(written); }
};

/// Where an access may go, from the cell that a thread works on.
struct Reach {
    uint32_t field = 0;
    Box offsets;
    int64_t byte = 0;  ///< Where the site's element starts in the cell.
    bool writes = false;

    auto operator<=>(const Reach&) const = default;
};

inline bool has_one_place(const std::set<Reach>& reaches) {
    const Reach& first = *reaches.begin();
    return std::ranges::all_of(reaches, [&](const Reach& reach) {
        return reach.field == first.field && reach.offsets == Box::at(first.offsets.low) && reach.byte == first.byte;
    });
}

/// For each number of a site, all that its accesses do to fields.
using Routes = std::map<uint32_t, std::set<Reach>>;

/// Cells whose threads differ in nothing but where they are, so that one can stand for all.
struct Interior {
    Box cells;
    std::vector<Box> holes;
    Point example{};  ///< One of the cells.
    Routes routes;
    std::set<uint32_t> sites_led_by_data;
    std::set<uint32_t> mixed_sites;  ///< Those that may lead to memory that is neither a field nor a routed input.
    /// Other buffers that share a site with a field, and all of their sites. They get false addresses as fields do, so
    /// that the site can tell at compile time where it leads.
    std::map<BufferId, std::set<uint32_t>> routed_inputs;
    /// What the addresses into each other buffer gain from cell to cell.
    std::map<BufferId, Point> gradients;
    double instructions = 0;
};

/// The stores of a launch that go to one cell for each thread. Most launches have one part.
struct Part {
    /// A cell's thread has, as this coordinate, the cell's along `axis` plus `offset`. Without an axis it has `offset`.
    struct Coordinate {
        ThreadCoordinate place;
        std::optional<int> axis;
        int64_t offset = 0;
    };
    /// The cells that read a field at the same offsets.
    struct Read {
        Box cells;
        uint32_t field = 0;
        Box offsets;

        auto operator<=>(const Read&) const = default;
    };

    Box cells;
    std::vector<Coordinate> coordinates;
    Routes routes;
    /// Those that other parts need. One that is in `routes` too is a store, and counts only if it is to the part's
    /// cell.
    std::set<uint32_t> idle_sites;
    std::set<uint32_t> mixed_sites;  ///< Those of `routes` that may also lead to other memory.
    std::set<Read> reads;
    std::set<uint32_t> written_fields;
    std::optional<Interior> interior;
    /// The other cells differ from the interior only in reading the nearest cell that a field has.
    bool clamps = false;
    double instructions = 0;

    bool is_all_interior() const { return interior && interior->cells == cells && interior->holes.empty(); }
};

struct StencilStep {
    std::vector<Part> parts;  ///< None reads or writes what another writes.
    std::vector<ArgumentField> varying;
    std::set<uint32_t> tables;  ///< Of the kernel's Summary, that addresses may come from.
    bool picks_trip = false;    ///< Each cell runs one trip of the kernel's loop over an axis.
    int64_t input_bytes = 0;    ///< What it reads of other buffers.
};

struct Stencil {
    int rank = 1;
    Box cells;
    std::array<bool, axis_count> wraps{};  ///< Along these axes the last cell is next to the first.
    std::vector<Field> fields;
    std::vector<StencilStep> steps;
    int64_t input_bytes = 0;  ///< What a trip reads of other buffers.

    /// Whether a part works on so few cells, as at an edge or a source, that most tiles can leave it out.
    bool is_minor(const Part& part) const { return 2 * part.cells.volume() < cells.volume(); }
};

/// How far beyond its own cells a block must start, so that they are right after some trips.
struct TileHalo {
    Point before{};
    Point after{};
    std::vector<bool> has_field;  ///< Whether a field's first values are needed there.
};

/// Each thread keeps a *brick* of each field in registers, and a block's bricks make up a *tile*.
struct TileShape {
    Point threads{1, 1, 1};
    Point brick{1, 1, 1};
    int64_t depth = 1;  ///< The most trips that a kernel makes.
    TileHalo halo;
    /// Unless 0, a block streams along the last axis through this many planes of its own, and holds only a few.
    int64_t stream = 0;
    uint32_t blocks_to_hold = 1;

    /// The axes below it are tiled.
    int stream_axis() const { return stream != 0 ? axis_count - 1 : axis_count; }
    int64_t own_cells(int axis) const {
        return axis == stream_axis() ? stream : threads[axis] * brick[axis] - halo.before[axis] - halo.after[axis];
    }
};

}  // namespace cgc::ir
