// Works backwards from a tile's edge, wherever that may lie. A kernel at the grid's own edge, such as one for ghost
// cells, then widens the halo only if it leads outwards.
#include "compiler/analysis/stencil.hpp"

namespace cgc::analysis {
namespace {

using namespace ir;

constexpr int64_t widest_halo = 64;
constexpr int64_t nowhere = INT64_MAX;

/// One side of one axis, turned so that the halo lies below the tile.
class Side {
public:
    Side(const Stencil& stencil, int axis, int64_t direction)
        : period_(stencil.wraps[axis] ? stencil.cells.extent(axis) : 0) {
        const auto low = [&](const Box& box) { return direction > 0 ? box.low[axis] : -box.high[axis]; };
        const auto high = [&](const Box& box) { return direction > 0 ? box.high[axis] : -box.low[axis]; };
        for (auto step = stencil.steps.rbegin(); step != stencil.steps.rend(); ++step) {
            std::set<Flow> flows;
            for (const Part& part : step->parts) {
                for (const Part::Read& read : part.reads) {
                    flows.insert(
                        {&part.written_fields, read.field, low(read.cells), high(read.cells), low(read.offsets)});
                    ends_.insert({low(read.cells), high(read.cells)});
                }
            }
            steps_.emplace_back(flows.begin(), flows.end());
        }
    }

    /// Any other edge is far from where anything changes, and so is like one of these.
    std::set<int64_t> edges() const {
        constexpr int64_t near = widest_halo + 2 * farthest_neighbour;
        std::set<int64_t> all;
        for (const int64_t end : ends_) {
            for (int64_t edge = end - near; edge <= end + near; ++edge) all.insert(edge);
        }
        return all;
    }

    /// `needed` is the lowest cell of each field that must be right, after a trip and then before it.
    void undo_trip(std::vector<int64_t>& needed) const {
        std::vector<int64_t> after;
        for (const std::vector<Flow>& flows : steps_) {
            after = needed;
            for (const Flow& flow : flows) {
                int64_t first = nowhere;
                for (const uint32_t field : *flow.to) first = std::min(first, after[field]);
                if (first == nowhere || (period_ == 0 && first > flow.high)) continue;
                const auto turns = period_ == 0 ? 0 : static_cast<int64_t>(ceil_div(first - flow.high, period_));
                needed[flow.from] =
                    std::min(needed[flow.from], std::max(first, flow.low + turns * period_) + flow.offset);
            }
        }
    }

private:
    struct Flow {
        const std::set<uint32_t>* to = nullptr;
        uint32_t from = 0;
        int64_t low = 0, high = 0, offset = 0;

        auto operator<=>(const Flow&) const = default;
    };

    int64_t period_;
    std::vector<std::vector<Flow>> steps_;
    std::set<int64_t> ends_;
};

}  // namespace

std::vector<TileHalo> find_halos(const Stencil& stencil, int64_t most_trips, bool is_only_kernel) {
    std::vector<TileHalo> halos(most_trips, {.has_field = std::vector<bool>(stencil.fields.size())});
    for (int side = 0; side < 2 * stencil.rank; ++side) {
        const int axis = side / 2;
        const bool is_before = side % 2 == 0;
        const Side flows(stencil, axis, is_before ? 1 : -1);
        for (const int64_t edge : flows.edges()) {
            std::vector<int64_t> needed;
            needed.reserve(stencil.fields.size());
            for (const Field& field : stencil.fields)
                needed.push_back(field.is_read_later || !is_only_kernel ? edge : nowhere);
            for (size_t trip = 0; trip < halos.size(); ++trip) {
                flows.undo_trip(needed);
                int64_t& width = (is_before ? halos[trip].before : halos[trip].after)[axis];
                for (size_t field = 0; field < needed.size(); ++field) {
                    if (needed[field] >= edge) continue;
                    width = std::max(width, edge - needed[field]);
                    halos[trip].has_field[field] = true;
                }
                if (width > widest_halo) halos.resize(trip);
            }
        }
    }
    return halos;
}

}  // namespace cgc::analysis
