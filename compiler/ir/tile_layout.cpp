#include "compiler/ir/tile_layout.hpp"

#include <utility>

namespace cgc::ir {
namespace {

TileStep::Run plan_run(const Stencil& stencil, const Part& part, bool is_inner) {
    const bool is_by_example = is_inner ? part.interior.has_value() : part.is_all_interior() || part.clamps;
    TileStep::Run run{&part, is_by_example, part.clamps && !is_inner};
    run.runs_everywhere = !is_inner && part.is_all_interior() && !stencil.is_minor(part);
    for (const auto& [site, reaches] : run.routes()) {
        const bool is_constant =
            is_by_example ? !part.interior->sites_led_by_data.contains(site) : has_one_place(reaches);
        if (is_constant && !run.is_mixed(site) && (is_by_example || !part.idle_sites.contains(site))) continue;
        run.shared_sites.insert(site);
        for (const Reach& reach : reaches) {
            if (part.written_fields.contains(reach.field) && reach.offsets.contains(Box::at({})))
                run.pocketed.insert(reach.field);
        }
    }
    return run;
}

std::vector<TileStep> plan_runs(const Stencil& stencil, const TileShape& shape, bool is_inner) {
    std::vector<TileStep> steps;
    for (int64_t trip = 0; trip < (shape.stream != 0 ? shape.depth : 1); ++trip) {
        for (uint32_t position = 0; position < stencil.steps.size(); ++position) {
            TileStep& step = steps.emplace_back(position, trip);
            for (const Part& part : stencil.steps[position].parts) {
                if (!is_inner || !stencil.is_minor(part)) step.runs.push_back(plan_run(stencil, part, is_inner));
            }
        }
    }
    return steps;
}

/// The cells of a brick that some other thread reads at these offsets.
uint64_t cells_read_by_others(const TileShape& shape, const Box& offsets) {
    uint64_t cells = 0;
    for (int64_t cell = 0; cell < volume(shape.brick); ++cell) {
        int64_t rest = cell;
        for (int axis = 0; axis < shape.stream_axis(); rest /= shape.brick[axis++]) {
            const int64_t at = rest % shape.brick[axis];
            if (at - offsets.high[axis] < 0 || at - offsets.low[axis] >= shape.brick[axis])
                cells |= uint64_t{1} << cell;
        }
    }
    return cells;
}

using Wants = std::map<std::pair<uint32_t, int64_t>, uint64_t>;

/// What a step needs in shared memory, by field and plane.
Wants wants_of(const TileShape& shape, const TileStep& step) {
    const uint64_t all = UINT64_MAX >> (64 - volume(shape.brick));
    Wants wants;
    for (const TileStep::Run& run : step.runs) {
        for (const auto& [site, reaches] : run.routes()) {
            for (Reach reach : reaches) {
                const bool is_clamped = run.clamps && reach.offsets != Box::at({});
                if (is_clamped) reach.offsets = reach.offsets.hull(Box::at({}));
                if (run.pocketed.contains(reach.field) && reach.offsets == Box::at({})) continue;
                const uint64_t cells =
                    run.shared_sites.contains(site) || is_clamped ? all : cells_read_by_others(shape, reach.offsets);
                const int64_t first = shape.stream != 0 ? reach.offsets.low[shape.stream_axis()] : 0;
                const int64_t last = shape.stream != 0 ? reach.offsets.high[shape.stream_axis()] : 0;
                for (int64_t plane = first; cells != 0 && plane <= last; ++plane) wants[{reach.field, plane}] |= cells;
            }
        }
    }
    return wants;
}

/// `being_read` holds the fields whose slots have been read since the last barrier.
void place_shares(const TileShape& shape, std::vector<TileStep>& steps, std::set<uint32_t>& being_read) {
    // Sharing for all of a trip's steps at once saves barriers.
    Wants of_trip;
    for (const TileStep& step : steps) {
        for (const auto& [place, cells] : wants_of(shape, step)) of_trip[place] |= cells;
    }
    std::set<uint32_t> current;
    for (TileStep& step : steps) {
        const Wants wants = wants_of(shape, step);
        step.shares.clear();
        for (const auto& [place, cells] : wants) {
            const auto [field, plane] = place;
            if (shape.stream == 0 && current.contains(field)) continue;
            step.shares.push_back({field, plane, shape.stream != 0 ? cells : of_trip[place]});
            step.waits_to_share |= being_read.contains(field);
            current.insert(field);
        }
        if (!step.shares.empty()) being_read.clear();
        for (const auto& [place, cells] : wants) being_read.insert(place.first);
        for (const TileStep::Run& run : step.runs) {
            for (const uint32_t field : run.part->written_fields) current.erase(field);
        }
    }
}

/// Each step of a stream stays far enough behind the earlier ones to find their results, and to spare what they have
/// yet to read. Gives how many planes each is behind the load, and last how many are held.
std::vector<int64_t> find_lags(const Stencil& stencil, const std::vector<TileStep>& steps, int stream_axis) {
    // What is loaded isn't used until the next plane's turn, which hides the wait.
    std::vector<int64_t> last_write(stencil.fields.size(), 1), last_read(stencil.fields.size(), 1), lags;
    for (const TileStep& step : steps) {
        int64_t lag = 1;
        for (const Part& part : stencil.steps[step.step].parts) {
            for (const Part::Read& read : part.reads)
                lag = std::max(lag, last_write[read.field] + read.offsets.high[stream_axis]);
            for (const uint32_t field : part.written_fields) lag = std::max({lag, last_write[field], last_read[field]});
        }
        for (const Part& part : stencil.steps[step.step].parts) {
            for (const Part::Read& read : part.reads)
                last_read[read.field] = std::max(last_read[read.field], lag - read.offsets.low[stream_axis]);
            for (const uint32_t field : part.written_fields) last_write[field] = lag;
        }
        lags.push_back(lag);
    }
    lags.push_back(std::max(std::ranges::max(last_read), std::ranges::max(lags)) + 1);
    return lags;
}

}  // namespace

Point tile_counts(const Stencil& stencil, const TileShape& shape) {
    Point counts;
    for (int axis = 0; axis < axis_count; ++axis)
        counts[axis] = static_cast<int64_t>(ceil_div(stencil.cells.extent(axis), shape.own_cells(axis)));
    return counts;
}

bool needs_second_copy(const Stencil& stencil, const TileShape& shape, uint32_t field) {
    return stencil.fields[field].is_carried() && shape.halo.has_field[field];
}

TileLayout::TileLayout(const Stencil& stencil, const TileShape& shape)
    : inner(plan_runs(stencil, shape, true)), border(plan_runs(stencil, shape, false)) {
    // A trip follows a trip; and in a stream, of either kind.
    std::set<uint32_t> after_inner, after_border;
    place_shares(shape, inner, after_inner);
    place_shares(shape, border, after_border);
    if (shape.stream != 0) {
        after_inner.merge(after_border);
        after_border = after_inner;
    }
    place_shares(shape, inner, after_inner);
    place_shares(shape, border, after_border);

    if (shape.stream != 0) {
        const std::vector<int64_t> lags = find_lags(stencil, border, shape.stream_axis());
        finished_plane = held_planes = lags.back();
        for (size_t i = 0; i < border.size(); ++i) {
            inner[i].plane = border[i].plane = held_planes - 1 - lags[i];
            finished_plane = std::min(finished_plane, border[i].plane);
        }
    }

    for (const auto* steps : {&inner, &border}) {
        for (const TileStep& step : *steps) {
            for (const TileStep::Run& run : step.runs) {
                for (const uint32_t field : run.pocketed) pockets[field] = 0;
                const auto is_routed = [&](uint32_t site) { return run.routes().contains(site); };
                if (std::ranges::any_of(run.part->idle_sites, is_routed))
                    sink_bytes = (std::ranges::max(stencil.fields, {}, &Field::cell_bytes).cell_bytes() + 15) / 16 * 16;
            }
            for (const TileStep::Share& share : step.shares) {
                Slot& slot = slots[share.field];
                slot.lowest_plane = std::min(slot.lowest_plane, share.plane);
                slot.highest_plane = std::max(slot.highest_plane, share.plane);
            }
        }
    }
    for (auto& [field, start] : pockets)
        start = std::exchange(shared_bytes, shared_bytes + volume(shape.threads) * stencil.fields[field].cell_bytes());
    sinks = std::exchange(shared_bytes, shared_bytes + volume(shape.threads) * sink_bytes);
    const int64_t row = shape.threads[0] * shape.brick[0], sheet = row * shape.threads[1] * shape.brick[1];
    for (auto& [field, slot] : slots) {
        // The outermost cells of a tile read beyond it, and get values that no result depends on.
        Box all = Box::at({});
        for (const StencilStep& step : stencil.steps) {
            for (const Part& part : step.parts) {
                for (const Part::Read& read : part.reads) all = read.field == field ? all.hull(read.offsets) : all;
            }
        }
        const auto margin = [&](const Point& far) {
            int64_t cells = 0;
            for (int axis = 0; axis < shape.stream_axis(); ++axis)
                cells += Point{1, row, sheet}[axis] * std::abs(far[axis]);
            return cells;
        };
        const int64_t cell = stencil.fields[field].cell_bytes();
        const int64_t planes = shape.stream != 0 ? slot.highest_plane + 1 : shape.threads[2] * shape.brick[2];
        slot.origin = static_cast<int64_t>(
            ceil_div(shared_bytes + cell * (margin(all.low) - slot.lowest_plane * sheet), 16) * 16);
        shared_bytes = slot.origin + cell * (planes * sheet + margin(all.high));
    }
}

}  // namespace cgc::ir
