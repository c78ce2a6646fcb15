#include "compiler/analysis/stencil_parts.hpp"

namespace cgc::analysis {
namespace {

using namespace ir;

constexpr size_t most_parts = 16, most_holes = 4;

/// The hull of boxes that don't overlap, if they fill it.
Box filled_hull(const std::vector<Box>& boxes) {
    Box hull;
    int64_t total = 0;
    for (const Box& box : boxes) {
        hull = hull.hull(box);
        total += box.volume();
    }
    return total == hull.volume() ? hull : Box{};
}

class PartFinder {
public:
    PartFinder(const Stencil& stencil, const kernels::Summary& summary, const Trace& trace, const CellVisits& visits,
               const Placement::Map& map, const std::set<uint32_t>& accesses)
        : stencil_(stencil), summary_(summary), trace_(trace), visits_(visits), map_(map), accesses_(accesses) {}

    /// Each field's cells that this part reads, and that it writes.
    std::vector<std::pair<uint32_t, Box>> cells_read, cells_written;

    std::optional<Part> run(std::map<uint32_t, Box>& overwritten) {
        if (!find_threads()) return std::nullopt;
        std::map<std::pair<std::vector<int64_t>, std::vector<Box>>, std::vector<Share>> by_behaviour;
        std::vector<Share> all_shares;
        std::vector<Box> all_cells;
        std::map<uint32_t, std::vector<Box>> whole_cells;
        int64_t threads_traced = 0;
        for (size_t piece = 0; piece < trace_.pieces.size(); ++piece) {
            Share share{trace_.pieces[piece].threads.intersect(threads_)};
            if (share.threads.empty()) continue;
            if (!read_piece(piece, share)) return std::nullopt;
            threads_traced += share.threads.volume();
            const Box cells = all_cells.emplace_back(cells_of(map_, share.threads));
            for (const auto& [field, bytes] : share.certain_bytes) {
                if (std::ssize(bytes) == stencil_.fields[field].cell_bytes()) whole_cells[field].push_back(cells);
            }
            for (const auto& [site, reaches] : share.interior.routes)
                part_.routes[site].insert(reaches.begin(), reaches.end());
            part_.instructions = std::max(part_.instructions, share.interior.instructions);
            const auto is_constant = [](const Box& offsets) { return offsets.volume() == 1; };
            if (share.is_movable && share.writes && std::ranges::all_of(share.offsets, is_constant))
                by_behaviour[{share.behaviour, share.offsets}].push_back(share);
            all_shares.push_back(std::move(share));
        }
        // A wrong value in a tile's outer ring could make a cell overwrite itself while its neighbour has yet to read
        // it.
        const auto may_see_wrong_store = [&](const Part::Read& read) {
            return written_by_data_.contains(read.field) && read.offsets != Box::at({});
        };
        if (std::ranges::any_of(part_.reads, may_see_wrong_store)) return std::nullopt;
        // A flat launch may end in the middle of a row.
        if (threads_traced != threads_.volume() || !sort_sites()) return std::nullopt;
        for (const auto& [field, boxes] : whole_cells) {
            const Box box = filled_hull(boxes);
            if (box.volume() > overwritten[field].volume()) overwritten[field] = box;
        }
        for (const auto& [behaviour, shares] : by_behaviour) {
            if (!take_interior(shares, all_cells) || part_.is_all_interior()) continue;
            part_.clamps =
                std::ranges::all_of(all_shares, [&](const Share& share) { return clamps(share, shares.front()); });
        }
        if (part_.interior) route_inputs(*part_.interior);
        return std::move(part_);
    }

private:
    /// The threads of one piece that this part runs.
    struct Share {
        Box threads;
        Interior interior;
        std::vector<int64_t> behaviour;  ///< But for where it reads fields.
        std::vector<CellVisit> reads;
        std::vector<Box> offsets;
        std::map<uint32_t, std::set<int64_t>> certain_bytes;
        bool is_movable = true;
        bool writes = false;
    };

    const kernels::Access& access_of(const Visit& visit) const { return summary_.accesses[visit.access]; }

    bool is_own(const Visit& visit, const std::vector<CellVisit>& cells) const {
        const auto is_here = [&](const CellVisit& cell) { return cell.place.map == map_; };
        return accesses_.contains(visit.access) && (!access_of(visit).writes || std::ranges::any_of(cells, is_here));
    }

    /// False unless each cell has one thread.
    bool find_threads() {
        for (const Piece& piece : trace_.pieces) {
            for (size_t i = 0; i < piece.visits.size(); ++i) {
                if (access_of(piece.visits[i]).writes &&
                    is_own(piece.visits[i], visits_[&piece - trace_.pieces.data()][i]))
                    threads_ = threads_.hull(piece.threads);
            }
        }
        part_.cells = cells_of(map_, threads_);
        for (int coordinate = 0; coordinate < std::ssize(trace_.coordinates); ++coordinate) {
            Part::Coordinate& own =
                part_.coordinates.emplace_back(trace_.coordinates[coordinate], std::nullopt, threads_.low[coordinate]);
            for (int axis = 0; axis < axis_count; ++axis) {
                if (map_[axis].sign == 1 && map_[axis].coordinate == coordinate)
                    own = {own.place, axis, -map_[axis].constant};
            }
            if (!own.axis && threads_.extent(coordinate) > 1) return false;
        }
        return true;
    }

    bool read_piece(size_t position, Share& share) {
        const Piece& piece = trace_.pieces[position];
        share.behaviour.assign(piece.computation.begin(), piece.computation.end());
        share.is_movable = !piece.uses_position;
        share.interior.instructions = piece.instructions;
        for (size_t i = 0; i < piece.visits.size(); ++i) {
            const Visit& visit = piece.visits[i];
            const std::vector<CellVisit>& cells = visits_[position][i];
            if (!cells.empty() && !is_own(visit, cells)) {
                const uint32_t site = summary_.sites[*access_of(visit).site].number;
                part_.idle_sites.insert(site);
                // At a site that this part needs too, its address tells it from the part's own.
                const auto is_elsewhere = [&](const CellVisit& cell) {
                    return !cells_of(cell.place.map, share.threads).meets(cells_of(map_, share.threads));
                };
                if (!access_of(visit).writes || !std::ranges::all_of(cells, is_elsewhere)) blind_sites_.insert(site);
                continue;
            }
            share.is_movable &= !visit.address.data_moves;
            share.behaviour.insert(share.behaviour.end(), {-1, visit.access, visit.condition.data,
                                                           visit.condition.constant, visit.address.data});
            if (cells.empty()) read_other_memory(visit.address, share);
            if (!std::ranges::all_of(cells, [&](const CellVisit& cell) { return read_cell(visit, cell, share); }))
                return false;
        }
        return true;
    }

    void read_other_memory(const ThreadValue& address, Share& share) const {
        share.behaviour.insert(share.behaviour.end(),
                               {address.buffer ? int64_t{*address.buffer} : -1, address.constant});
        share.behaviour.insert(share.behaviour.end(), address.factors.begin(), address.factors.end());
        Point gradient{};
        for (size_t atom = 0; atom < address.factors.size(); ++atom) {
            if (atom >= part_.coordinates.size())
                share.is_movable &= address.factors[atom] == 0;
            else if (const std::optional<int> axis = part_.coordinates[atom].axis)
                gradient[*axis] = address.factors[atom];
        }
        auto& gradients = share.interior.gradients;
        share.is_movable &=
            gradient == (address.buffer ? gradients.try_emplace(*address.buffer, gradient).first->second : Point{});
    }

    bool read_cell(const Visit& visit, const CellVisit& cell, Share& share) {
        const kernels::Access& access = access_of(visit);
        const uint32_t site = summary_.sites[*access.site].number;
        const Box offsets = offsets_between(stencil_, map_, cell.place.map, share.threads);
        constexpr Point farthest{farthest_neighbour, farthest_neighbour, farthest_neighbour};
        const Box allowed = access.writes ? Box::at({}) : Box{{-farthest[0], -farthest[1], -farthest[2]}, farthest};
        if (!allowed.contains(offsets)) return false;

        share.interior.routes[site].insert(
            {cell.field, offsets, cell.place.byte - access.offset_in_site, access.writes});
        if (visit.address.data != 0) share.interior.sites_led_by_data.insert(site);
        share.behaviour.insert(share.behaviour.end(), {cell.field, cell.place.byte});
        (access.writes ? cells_written : cells_read).emplace_back(cell.field, cells_of(cell.place.map, share.threads));
        if (!access.writes) {
            share.reads.push_back(cell);
            share.offsets.push_back(offsets);
            part_.reads.insert({cells_of(map_, share.threads), cell.field, offsets});
            return true;
        }
        share.writes = true;
        if (visit.condition.is_loaded || visit.address.is_loaded) written_by_data_.insert(cell.field);
        part_.written_fields.insert(cell.field);
        for (uint32_t byte = 0; byte < access.size && visit.is_certain && visit.address.data == 0; ++byte)
            share.certain_bytes[cell.field].insert(cell.place.byte + byte);
        return true;
    }

    template <class Look>
    void for_each_input(Look&& look) const {
        for (size_t piece = 0; piece < visits_.size(); ++piece) {
            for (size_t i = 0; i < visits_[piece].size(); ++i) {
                if (visits_[piece][i].empty()) look(trace_.pieces[piece].visits[i]);
            }
        }
    }

    static bool may_go_unseen(const kernels::Site& site) {
        return site.provenance.may_be_private || !site.provenance.is_visible() || !site.only_accessed;
    }

    void route_inputs(Interior& interior) const {
        std::map<BufferId, std::set<uint32_t>> sites_of;
        std::set<BufferId> unfit;
        bool all_have_buffers = true;
        for (const kernels::Site& site : summary_.sites) {
            if (may_go_unseen(site)) interior.mixed_sites.insert(site.number);
        }
        for_each_input([&](const Visit& visit) {
            const kernels::Access& access = access_of(visit);
            const std::optional<uint32_t> site =
                access.site ? std::optional(summary_.sites[*access.site].number) : std::nullopt;
            if (!visit.address.buffer) {
                all_have_buffers &= access.provenance.arguments.empty();
                if (site) interior.mixed_sites.insert(*site);
                return;
            }
            if (site) sites_of[*visit.address.buffer].insert(*site);
            if (!site || visit.address.data != 0) unfit.insert(*visit.address.buffer);
        });
        const std::set<uint32_t> unseen = interior.mixed_sites;
        for (const auto& [buffer, sites] : sites_of) {
            const auto is_routed = [&](uint32_t site) { return interior.routes.contains(site); };
            const auto is_unseen = [&](uint32_t site) { return unseen.contains(site); };
            if (std::ranges::none_of(sites, is_routed)) continue;
            if (all_have_buffers && !unfit.contains(buffer) && std::ranges::none_of(sites, is_unseen))
                interior.routed_inputs[buffer] = sites;
            else
                interior.mixed_sites.insert(sites.begin(), sites.end());
        }
    }

    /// Sites share their numbers, and a helper's site serves each of its callers.
    bool sort_sites() {
        std::set<uint32_t> to_others;
        for_each_input([&](const Visit& visit) {
            if (access_of(visit).site) to_others.insert(*access_of(visit).site);
        });
        for (uint32_t position = 0; position < summary_.sites.size(); ++position) {
            const kernels::Site& site = summary_.sites[position];
            const bool is_idle = part_.idle_sites.contains(site.number), is_routed = part_.routes.contains(site.number);
            const bool is_mixed = to_others.contains(position) || may_go_unseen(site);
            const auto only_writes = [&] { return std::ranges::all_of(part_.routes.at(site.number), &Reach::writes); };
            if (is_idle && (is_mixed || (is_routed && (blind_sites_.contains(site.number) || !only_writes()))))
                return false;
            // Nor may it choose between shared and local memory: see TileLayout::sinks.
            if (is_routed && may_go_unseen(site)) return false;
            if (is_routed && is_mixed) part_.mixed_sites.insert(site.number);
        }
        return true;
    }

    bool clamps(const Share& share, const Share& inner) const {
        if (!share.is_movable || share.behaviour != inner.behaviour || !inner.interior.sites_led_by_data.empty() ||
            std::ranges::count(stencil_.wraps, true) != 0)
            return false;
        const Box from = cells_of(map_, share.threads);
        for (size_t read = 0; read < share.reads.size(); ++read) {
            const auto& [field, place] = share.reads[read];
            const Point& offset = inner.offsets[read].low;
            const Box to = cells_of(place.map, share.threads), &limits = stencil_.fields[field].touched;
            if (offset != Point{} && part_.written_fields.contains(field)) return false;
            for (int axis = 0; axis < axis_count; ++axis) {
                const auto clamped = [&](int64_t cell) {
                    if (offset[axis] == 0) return cell;
                    return offset[axis] < 0 ? std::max(cell + offset[axis], limits.low[axis])
                                            : std::min(cell + offset[axis], limits.high[axis]);
                };
                // Then it holds between the ends too.
                const bool is_straight = to.extent(axis) == 1 || share.offsets[read].extent(axis) == 1;
                if (!is_straight || to.low[axis] != clamped(from.low[axis]) ||
                    to.high[axis] != clamped(from.high[axis]))
                    return false;
            }
        }
        return true;
    }

    /// Like pieces are the interior if they are most of the part, and their hull has few others in it.
    bool take_interior(const std::vector<Share>& shares, const std::vector<Box>& all_cells) {
        Interior interior = shares.front().interior;
        std::set<Box> own;
        for (const Share& share : shares)
            interior.cells = interior.cells.hull(*own.insert(cells_of(map_, share.threads)).first);
        interior.example = own.begin()->low;
        int64_t volume = interior.cells.volume();
        for (const Box& cells : all_cells) {
            if (own.contains(cells) || !cells.meets(interior.cells)) continue;
            volume -= interior.holes.emplace_back(cells.intersect(interior.cells)).volume();
        }
        if (interior.holes.size() > most_holes || 2 * volume <= part_.cells.volume()) return false;
        part_.interior = std::move(interior);
        return true;
    }

    const Stencil& stencil_;
    const kernels::Summary& summary_;
    const Trace& trace_;
    const CellVisits& visits_;
    const Placement::Map& map_;
    const std::set<uint32_t>& accesses_;
    std::set<uint32_t> blind_sites_;  ///< Idle ones whose addresses may be those of the part's own cell.
    std::set<uint32_t> written_by_data_;
    Box threads_;
    Part part_;
};

bool meet(const std::vector<std::pair<uint32_t, Box>>& some, const std::vector<std::pair<uint32_t, Box>>& others) {
    return std::ranges::any_of(some, [&](const auto& a) {
        return std::ranges::any_of(others,
                                   [&](const auto& b) { return a.first == b.first && a.second.meets(b.second); });
    });
}

}  // namespace

Box offsets_between(const Stencil& stencil, const Placement::Map& own, const Placement::Map& other,
                    const Box& threads) {
    const Box from = cells_of(own, threads), to = cells_of(other, threads);
    Box offsets;
    for (int axis = 0; axis < axis_count; ++axis) {
        const bool move_together = own[axis].sign == other[axis].sign && own[axis].coordinate == other[axis].coordinate;
        int64_t &low = offsets.low[axis], &high = offsets.high[axis];
        low = to.low[axis] - (move_together ? from.low : from.high)[axis];
        high = to.high[axis] - (move_together ? from.high : from.low)[axis];
        if (!stencil.wraps[axis]) continue;
        const int64_t period = stencil.cells.extent(axis);
        const int64_t turn = 2 * low > period ? -period : 2 * high < -period ? period : 0;
        low += turn;
        high += turn;
    }
    return offsets;
}

std::map<Placement::Map, std::set<uint32_t>> group_accesses(const kernels::Summary& summary, const Trace& trace,
                                                            const CellVisits& visits) {
    std::map<Placement::Map, std::set<uint32_t>> groups;
    std::set<uint32_t> reads;
    for (size_t piece = 0; piece < visits.size(); ++piece) {
        for (size_t i = 0; i < visits[piece].size(); ++i) {
            const uint32_t position = trace.pieces[piece].visits[i].access;
            const kernels::Access& access = summary.accesses[position];
            if (!access.writes) reads.insert(position);
            for (size_t cell = 0; access.writes && cell < visits[piece][i].size(); ++cell) {
                std::set<uint32_t>& group = groups[visits[piece][i][cell].place.map];
                group.insert(position);
                group.insert(access.sources.begin(), access.sources.end());
            }
        }
    }
    if (groups.size() == 1) groups.begin()->second.merge(reads);
    return groups;
}

std::optional<std::vector<Part>> find_parts(const Stencil& stencil, const kernels::Summary& summary, const Trace& trace,
                                            const CellVisits& visits, std::map<uint32_t, Box>& overwritten) {
    const auto groups = group_accesses(summary, trace, visits);
    if (groups.empty() || groups.size() > most_parts) return std::nullopt;
    std::vector<Part> parts;
    std::vector<PartFinder> finders;
    for (const auto& [map, accesses] : groups) {
        PartFinder finder(stencil, summary, trace, visits, map, accesses);
        std::optional<Part> part = finder.run(overwritten);
        const auto conflicts = [&](const PartFinder& other) {
            return meet(finder.cells_written, other.cells_written) || meet(finder.cells_written, other.cells_read) ||
                   meet(finder.cells_read, other.cells_written);
        };
        if (!part || std::ranges::any_of(finders, conflicts)) return std::nullopt;
        parts.push_back(std::move(*part));
        finders.push_back(std::move(finder));
    }
    return parts;
}

}  // namespace cgc::analysis
