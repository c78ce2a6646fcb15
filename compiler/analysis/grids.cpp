#include "compiler/analysis/grids.hpp"

namespace cgc::analysis {
namespace {

using ir::axis_count;
using ir::Box;
using ir::BufferId;

constexpr int64_t most_planes = 32;

using Strides = std::map<BufferId, std::set<int64_t>>;

template <class Look>
void for_each_visit(const Trace& trace, Look&& look) {
    for (const Piece& piece : trace.pieces) {
        for (const Visit& visit : piece.visits) {
            if (visit.address.buffer) look(piece, visit.address);
        }
    }
}

Strides find_strides(const std::vector<const Trace*>& traces) {
    Strides strides;
    for (const Trace* trace : traces) {
        for_each_visit(*trace, [&](const Piece& piece, const ThreadValue& address) {
            for (int coordinate = 0; coordinate < axis_count; ++coordinate) {
                if (address.factors[coordinate] != 0 && piece.threads.extent(coordinate) > 1)
                    strides[*address.buffer].insert(std::abs(address.factors[coordinate]));
            }
        });
    }
    return strides;
}

/// A coordinate that runs on from row to row of an array, and the length of those rows.
std::optional<std::pair<int, int64_t>> find_flat_coordinate(const Trace& trace, Strides& strides,
                                                            const std::set<BufferId>& written) {
    std::optional<std::pair<int, int64_t>> found;
    for_each_visit(trace, [&](const Piece& piece, const ThreadValue& address) {
        const std::set<int64_t>& known = strides[*address.buffer];
        for (int coordinate = 0; coordinate < axis_count && !found && written.contains(*address.buffer); ++coordinate) {
            const int64_t stride = address.factors[coordinate];
            const auto next = known.upper_bound(stride);
            if (stride > 0 && next != known.end() && *next % stride == 0 &&
                piece.threads.extent(coordinate) > *next / stride)
                found = {coordinate, *next / stride};
        }
    });
    return found;
}

/// Whether each launch's accesses to the buffer are near each other within their planes, or a whole plane apart.
bool fits(const Grid& grid, BufferId buffer, const std::vector<const Trace*>& traces) {
    const int axis = grid.rank() - 1;
    bool all_fit = true;
    for (const Trace* trace : traces) {
        std::optional<int64_t> first;
        for_each_visit(*trace, [&](const Piece& piece, const ThreadValue& address) {
            if (!all_fit || address.buffer != buffer) return;
            const std::vector<Placement> places = place(grid, address, piece.threads);
            all_fit = !places.empty();
            if (!all_fit || places[0].map[axis].sign != 1) return;
            const int64_t own = places[0].map[axis].constant, distance = std::abs(own - first.value_or(own));
            first = first.value_or(own);
            all_fit = std::min(distance, std::abs(grid.extent(axis) - distance)) <= 2 * farthest_neighbour;
        });
    }
    return all_fit;
}

}  // namespace

const Trace* Traces::find(const StencilLaunch& step, const std::vector<ir::ThreadCoordinate>& coordinates) {
    const auto [known, is_new] = traces_.try_emplace({step.launch->footprint, step.varying, coordinates});
    if (is_new) known->second = trace(graph_, *step.launch, step.varying, coordinates);
    return known->second ? &*known->second : nullptr;
}

Box cells_of(const Placement::Map& map, const Box& threads) {
    Box cells;
    for (int axis = 0; axis < axis_count; ++axis) {
        const auto& [coordinate, sign, constant] = map[axis];
        cells.low[axis] = constant + sign * (sign < 0 ? threads.high : threads.low)[coordinate];
        cells.high[axis] = constant + sign * (sign < 0 ? threads.low : threads.high)[coordinate];
    }
    return cells;
}

std::vector<Placement> place(const Grid& grid, const ThreadValue& address, const Box& threads) {
    const auto is_zero = [](int64_t factor) { return factor == 0; };
    if (!address.is_bounded() || !std::all_of(address.factors.begin() + axis_count, address.factors.end(), is_zero))
        return {};
    Placement::Map map;
    ir::Wide first_byte = address.constant;
    for (int coordinate = 0; coordinate < axis_count; ++coordinate) {
        const int64_t factor = address.factors[coordinate];
        first_byte += ir::Wide{factor} * threads.low[coordinate];
        if (factor == 0) continue;
        const auto axis = std::ranges::find(grid.strides, std::abs(factor)) - grid.strides.begin();
        if (axis < axis_count && map[axis].sign == 0)
            map[axis] = {coordinate, factor < 0 ? -1 : 1};
        else if (threads.extent(coordinate) > 1)
            return {};
    }
    std::vector<Placement> places;
    for (const int64_t data : address.data == 0 ? std::vector<int64_t>{0} : address.choices) {
        if (!ir::Interval{0, UINT32_MAX}.contains(first_byte + data)) return {};
        const auto byte = static_cast<int64_t>(first_byte + data);
        Placement& own = places.emplace_back(byte / grid.plane_bytes, byte % grid.plane_bytes, map);
        for (int axis = grid.rank() - 1; axis >= 0; own.byte %= grid.strides[axis--])
            own.map[axis].constant = own.byte / grid.strides[axis] - map[axis].sign * threads.low[map[axis].coordinate];
        const Box cells = cells_of(own.map, threads);
        for (int axis = 0; axis < grid.rank(); ++axis) {
            if (cells.low[axis] < 0 || cells.high[axis] >= grid.extent(axis)) return {};
        }
    }
    return places;
}

std::optional<Grids> find_grids(const ir::Graph& graph, Traces& traces, std::span<const StencilLaunch> steps,
                                const std::set<BufferId>& written) {
    Grids grids;
    for (const StencilLaunch& step : steps) {
        const auto coordinates = coordinates_of(graph, *step.launch);
        if (!coordinates || !grids.traces.emplace_back(traces.find(step, *coordinates))) return std::nullopt;
    }
    // A launch that sees an array as flat learns of its rows from the others, and passes them on to its other arrays.
    Strides strides = find_strides(grids.traces);
    for (size_t i = 0; i < steps.size();) {
        const auto flat = find_flat_coordinate(*grids.traces[i++], strides, written);
        if (!flat) continue;
        std::vector<ir::ThreadCoordinate> coordinates = grids.traces[--i]->coordinates;
        if (!factorise(coordinates, flat->first, flat->second)) return std::nullopt;
        grids.traces[i] = traces.find(steps[i], coordinates);
        if (!grids.traces[i]) return std::nullopt;
        strides = find_strides(grids.traces);
        i = 0;
    }
    for (const BufferId buffer : written) {
        const std::set<int64_t>& own = strides[buffer];
        if (own.empty() || own.size() > axis_count || own.size() != strides[*written.begin()].size())
            return std::nullopt;
        Grid& grid = grids.of_buffer[buffer];
        std::ranges::copy(own, grid.strides.begin());
        const auto bytes = static_cast<int64_t>(graph.buffers[buffer].bytes);
        for (int64_t planes = 1;; ++planes) {
            if (planes > most_planes) return std::nullopt;
            grid.plane_bytes = bytes / planes;
            if ((planes == 1 || bytes % (planes * *own.rbegin()) == 0) && fits(grid, buffer, grids.traces)) break;
        }
    }
    return grids;
}

}  // namespace cgc::analysis
