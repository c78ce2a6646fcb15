// How long a stencil takes, in microseconds, in tiles of a given shape and without them.
#pragma once

#include <span>

#include "compiler/ir/graph.hpp"
#include "compiler/ir/tile_layout.hpp"

namespace cgc::plan {

class TileCost {
public:
    /// What a thread does in one trip; or in a stream, for one plane.
    struct Path {
        double instructions = 0;
        double shared_words = 0;
        double barriers = 0;
    };
    struct Paths {
        Path inner, border;
        int64_t planes_ahead = 0;  ///< That a stream loads before its first result.
    };

    TileCost(const ir::Graph& graph, const ir::Stencil& stencil, std::span<const ir::Node> steps)
        : graph_(graph), stencil_(stencil), steps_(steps) {}

    /// Of one trip, with neighbouring steps fused by element where they can be.
    double time_untiled() const;
    /// How many blocks a multiprocessor has registers and shared memory for.
    uint32_t blocks_to_hold(const ir::TileShape& shape, const ir::TileLayout& layout) const;
    Paths paths(const ir::TileShape& shape, const ir::TileLayout& layout) const;
    double time_in_tiles(const ir::TileShape& shape, const Paths& paths, int64_t kernels, int64_t trips) const;

private:
    const ir::KernelRef& kernel(size_t step) const;
    Path path(const ir::TileShape& shape, const std::vector<ir::TileStep>& steps, bool is_inner) const;
    double words_held() const;
    double cycles_a_microsecond() const;
    double time_for_traffic(const ir::TileShape& shape, int64_t kernels) const;
    double bandwidth(double bytes_in_use) const;

    const ir::Graph& graph_;
    const ir::Stencil& stencil_;
    std::span<const ir::Node> steps_;
};

}  // namespace cgc::plan
