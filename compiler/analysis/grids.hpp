// Reads the traces of some launches as accesses to the cells of arrays: finds each array's rows and planes from the
// ways in which addresses move, and each access's place among them.
#pragma once

#include <span>

#include "compiler/analysis/trace.hpp"

namespace cgc::analysis {

/// No stencil reads further from a cell than this.
inline constexpr int64_t farthest_neighbour = 8;

/// A launch, and its arguments that change from trip to trip.
struct StencilLaunch {
    const ir::Launch* launch = nullptr;
    std::vector<ir::ArgumentField> varying;
    std::vector<const ir::Footprint*> footprints;  ///< Of all its trips.
};

/// Remembers traces, since one launch is tried with several neighbours.
class Traces {
public:
    explicit Traces(ir::Graph& graph) : graph_(graph) {}

    /// Null if there is none.
    const Trace* find(const StencilLaunch& step, const std::vector<ir::ThreadCoordinate>& coordinates);

private:
    using Key = std::tuple<std::shared_ptr<const ir::Footprint>, std::vector<ir::ArgumentField>,
                           std::vector<ir::ThreadCoordinate>>;

    ir::Graph& graph_;
    std::map<Key, std::optional<Trace>> traces_;
};

/// Cell (x, y, z) of plane p starts at byte `p * plane_bytes + x * strides[0] + y * strides[1] + z * strides[2]`.
struct Grid {
    ir::Point strides{};  ///< 0 beyond the rank.
    int64_t plane_bytes = 0;

    int rank() const { return static_cast<int>(ir::axis_count - std::ranges::count(strides, 0)); }
    int64_t extent(int axis) const { return (axis + 1 == rank() ? plane_bytes : strides[axis + 1]) / strides[axis]; }
};

/// The cell that each thread of a box reaches: along each axis, `constant` plus `sign` times one of its coordinates.
struct Placement {
    struct Along {
        int coordinate = 0;
        int64_t sign = 0;
        int64_t constant = 0;

        auto operator<=>(const Along&) const = default;
    };
    using Map = std::array<Along, ir::axis_count>;

    int64_t plane = 0;
    int64_t byte = 0;  ///< In the cell.
    Map map;
};

ir::Box cells_of(const Placement::Map& map, const ir::Box& threads);

/// One for each value that the address's data may have. Empty unless each stays within a row, and is affine.
std::vector<Placement> place(const Grid& grid, const ThreadValue& address, const ir::Box& threads);

struct Grids {
    std::vector<const Trace*> traces;
    std::map<ir::BufferId, Grid> of_buffer;
};

/// Empty unless all of the `written` buffers have grids of one rank.
std::optional<Grids> find_grids(const ir::Graph& graph, Traces& traces, std::span<const StencilLaunch> steps,
                                const std::set<ir::BufferId>& written);

}  // namespace cgc::analysis
