// What follows from a stencil and the shape of its tiles: what threads share, when, and where. The cost model and the
// emitter must agree on it.
#pragma once

#include "compiler/ir/stencil.hpp"

namespace cgc::ir {

Point tile_counts(const Stencil& stencil, const TileShape& shape);

/// Whether blocks would overwrite what their neighbours have yet to load, if the field had only one home.
bool needs_second_copy(const Stencil& stencil, const TileShape& shape, uint32_t field);

/// A step as one tile makes it.
struct TileStep {
    struct Run {
        const Part* part = nullptr;
        bool is_by_example = false;  ///< Every cell runs the thread of the interior's example.
        bool clamps = false;         ///< And then its neighbours are the nearest that exist.
        /// Cells outside the part run too, with the inputs of the nearest inside, and are then put back. Without
        /// branches, neighbouring cells share their loads.
        bool runs_everywhere = false;
        std::set<uint32_t> shared_sites;  ///< Their addresses aren't constants, so they can't lead to registers.
        /// Fields that it writes, and whose own cell one of those sites may reach. That cell is put in a *pocket*
        /// of shared memory, which no other thread uses, while the kernel runs for it.
        std::set<uint32_t> pocketed;

        bool is_mixed(uint32_t site) const {
            return (is_by_example ? part->interior->mixed_sites : part->mixed_sites).contains(site);
        }
        const Routes& routes() const { return is_by_example ? part->interior->routes : part->routes; }
    };
    /// Cells that a thread copies from its brick to shared memory.
    struct Share {
        uint32_t field = 0;
        int64_t plane = 0;   ///< In a stream, counted from the step's own.
        uint64_t cells = 0;  ///< A bit for each.
    };

    uint32_t step = 0;
    int64_t trip = 0;   ///< In a stream, where trips are unrolled.
    int64_t plane = 0;  ///< In a stream: which of the planes that a thread holds.
    std::vector<Run> runs;
    bool waits_to_share = false;  ///< Other threads may still be reading what the shares replace.
    std::vector<Share> shares;    ///< A barrier follows them.
};

struct TileLayout {
    /// A field's place in shared memory. Neighbouring threads' cells are neighbours there.
    struct Slot {
        int64_t origin = 0;  ///< The byte where the tile's first cell is.
        int64_t lowest_plane = 0;
        int64_t highest_plane = 0;
    };

    TileLayout(const Stencil& stencil, const TileShape& shape);

    std::vector<TileStep> inner;   ///< For tiles that lie within every major part's interior.
    std::vector<TileStep> border;  ///< For the others.
    std::map<uint32_t, Slot> slots;
    std::map<uint32_t, int64_t> pockets;  ///< Where a field's start, one for each thread.
    /// Where each thread has a cell for the stores that a part drops. NVRTC loses a store through a pointer that
    /// leads either to shared memory or to a local that nothing reads.
    int64_t sinks = 0;
    int64_t sink_bytes = 0;
    int64_t shared_bytes = 0;

    // In a stream, plane `held_planes` - 1 is the one that was loaded last.
    int64_t held_planes = 1;
    int64_t finished_plane = 0;
};

}  // namespace cgc::ir
