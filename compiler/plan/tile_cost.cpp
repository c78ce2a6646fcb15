// The factors here are fitted to timings, on an H100, of 1,100 shapes for nine stencils at up to three sizes. The shape
// that they choose is on average a twentieth slower than the best.
#include "compiler/plan/tile_cost.hpp"

#include <bit>
#include <cmath>
#include <utility>

#include "compiler/plan/cost.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

/// What `instructions_per_microsecond` counts for each cycle of each multiprocessor, and what the hardware does in one.
constexpr double described_a_cycle = 153, instructions_a_cycle = 128, shared_words_a_cycle = 29;
/// Of a kernel's unoptimised instructions, those that are left with its indices not constants.
constexpr double share_of_indexing = 0.25;
constexpr double instructions_to_decode = 14, instructions_to_guard = 2;
/// Multiplies and adds fuse, and conversions of constants fold.
constexpr double share_issued = 0.46;
/// At the edge, branches keep neighbouring cells from sharing work.
constexpr double border_slow_down = 2.4;
/// For each word that a thread holds of each plane: moving it along, loading it and storing it.
constexpr double instructions_to_stream = 20;
constexpr double cycles_a_barrier = 9, cycles_an_instruction = 1.05, cycles_an_instruction_untiled = 5;
/// Against the bandwidth of a streaming kernel.
constexpr double speed_in_cache = 1.6, speed_in_memory = 0.87, speed_of_overlap = 3.55;
/// A thread's cells side by side are loaded one at a time, so each takes this much of another pass over its lines.
constexpr double passes_a_column = 1.34;

double real(int64_t value) { return static_cast<double>(value); }
double words_of(const Field& field) { return std::ceil(real(field.cell_bytes()) / 4); }

double bytes_of(const Field& field, const Box& cells) { return real(cells.volume() * field.cell_bytes()); }

/// Whether each thread reads what one thread wrote, though its own cell may be in another place, as where only one of
/// the arrays has ghost cells. The two then fuse by element.
bool pairs_with(const Part::Read& read, const Box& written) {
    Box reached = read.cells;
    for (int axis = 0; axis < axis_count; ++axis) {
        reached.low[axis] += read.offsets.low[axis];
        reached.high[axis] += read.offsets.low[axis];
    }
    return read.offsets.volume() == 1 && reached == written;
}

/// The words that a brick's cells read from shared memory at constant places, each only once.
double words_from_neighbours(const Stencil& stencil, const TileShape& shape, const TileStep::Run& run) {
    std::set<std::pair<uint32_t, Point>> offsets, places;
    for (const auto& [site, reaches] : run.routes()) {
        for (const Reach& reach : reaches) {
            if (!run.shared_sites.contains(site)) offsets.emplace(reach.field, reach.offsets.low);
        }
    }
    double words = 0;
    for (const auto& [field, offset] : offsets) {
        for (int64_t cell = 0; cell < volume(shape.brick) && offset != Point{}; ++cell) {
            Point at = offset;
            bool is_outside = false;
            for (int64_t axis = 0, rest = cell; axis < shape.stream_axis(); rest /= shape.brick[axis++]) {
                at[axis] += rest % shape.brick[axis];
                is_outside |= at[axis] < 0 || at[axis] >= shape.brick[axis];
            }
            if (is_outside && places.emplace(field, at).second) words += words_of(stencil.fields[field]);
        }
    }
    return words;
}

}  // namespace

const KernelRef& TileCost::kernel(size_t step) const {
    return graph_.kernels[std::get<Launch>(steps_[step].work).kernel];
}

double TileCost::bandwidth(double bytes_in_use) const {
    const auto usable = static_cast<double>(usable_cache_bytes(graph_));
    const double missed = std::clamp((bytes_in_use - usable) / (2 * usable), 0.0, 1.0);
    return graph_.settings.gpu.bytes_per_microsecond * std::lerp(speed_in_cache, speed_in_memory, missed);
}

double TileCost::cycles_a_microsecond() const {
    const format::GpuDescription& gpu = graph_.settings.gpu;
    return gpu.instructions_per_microsecond / real(gpu.multiprocessors) / described_a_cycle;
}

double TileCost::time_untiled() const {
    const format::GpuDescription& gpu = graph_.settings.gpu;
    auto in_use = real(stencil_.input_bytes);
    for (const Field& field : stencil_.fields) in_use += bytes_of(field, field.touched);

    double total = 0, in_one_block = 0, instructions = 0, inputs = 0;
    std::map<uint32_t, double> read, written;
    std::map<uint32_t, Box> last_written;
    std::set<uint32_t> read_from_neighbours;
    const auto end_kernel = [&] {
        double bytes = std::min(std::exchange(inputs, 0), real(stencil_.input_bytes));
        for (const auto* fields : {&read, &written}) {
            for (const auto& [field, own] : *fields) bytes += own;
        }
        const double arithmetic = instructions / gpu.instructions_per_microsecond;
        const double one_thread =
            instructions / real(stencil_.cells.volume()) * cycles_an_instruction_untiled / cycles_a_microsecond();
        total += gpu.latency.node + one_thread + std::max(bytes / bandwidth(in_use), arithmetic);
        in_one_block += gpu.latency.block_barrier + gpu.latency.round / 2 + arithmetic * real(gpu.multiprocessors);
        read.clear();
        written.clear();
        read_from_neighbours.clear();
        instructions = 0;
    };
    for (size_t step = 0; step < steps_.size(); ++step) {
        const std::vector<Part>& parts = stencil_.steps[step].parts;
        const auto must_wait = [&](const Part& part) {
            const auto is_in_use = [&](uint32_t field) { return read_from_neighbours.contains(field); };
            return std::ranges::any_of(part.written_fields, is_in_use) ||
                   std::ranges::any_of(part.reads, [&](const Part::Read& own) {
                       return written.contains(own.field) && !pairs_with(own, last_written[own.field]) &&
                              (own.offsets != Box::at({}) || stencil_.is_minor(part));
                   });
        };
        if (std::ranges::any_of(parts, must_wait)) end_kernel();
        inputs += real(stencil_.steps[step].input_bytes);
        for (const Part& part : parts) {
            instructions += real(part.cells.volume()) *
                            (part.instructions + share_of_indexing * kernel(step).summary->instructions);
            for (const Part::Read& own : part.reads) {
                if (!written.contains(own.field))
                    read[own.field] = std::max(read[own.field], bytes_of(stencil_.fields[own.field], part.cells));
                if (own.offsets != Box::at({})) read_from_neighbours.insert(own.field);
            }
            for (const uint32_t field : part.written_fields) {
                written[field] = std::max(written[field], bytes_of(stencil_.fields[field], part.cells));
                last_written[field] = part.cells;
            }
        }
    }
    end_kernel();
    return std::min(total, in_one_block);
}

/// For each cell. A field that is never loaded only counts from its first step to its last.
double TileCost::words_held() const {
    std::vector<Interval> lives(stencil_.fields.size(), {Interval::infinity, -1});
    for (size_t step = 0; step < steps_.size(); ++step) {
        for (const Part& part : stencil_.steps[step].parts) {
            for (const auto& [site, reaches] : part.routes) {
                for (const Reach& reach : reaches) lives[reach.field] = lives[reach.field].hull(Interval::point(step));
            }
        }
    }
    double most = 0;
    for (size_t step = 0; step < steps_.size(); ++step) {
        double words = 0;
        for (size_t i = 0; i < lives.size(); ++i) {
            const Field& field = stencil_.fields[i];
            if (field.is_loaded() || field.is_read_later || lives[i].contains(step)) words += words_of(field);
        }
        most = std::max(most, words);
    }
    return most;
}

uint32_t TileCost::blocks_to_hold(const TileShape& shape, const TileLayout& layout) const {
    constexpr double spare_registers = 22, most_registers = 255;
    uint32_t own = 0;
    for (size_t step = 0; step < steps_.size(); ++step) own = std::max(own, kernel(step).registers);
    const double held = words_held() * real(volume(shape.brick) * layout.held_planes);
    const double registers = (held + spare_registers + own / 2.0) * (1 + 0.6 * graph_.tile_spills);
    const format::GpuDescription& gpu = graph_.settings.gpu;
    if (registers > most_registers) return 0;
    return std::min({occupancy(graph_, static_cast<uint32_t>(registers)) / volume(shape.threads),
                     gpu.shared_bytes_per_multiprocessor / (layout.shared_bytes + 1024), int64_t{8},
                     (graph_.settings.is_ptx ? 1024 : gpu.threads_per_multiprocessor) / volume(shape.threads)});
}

TileCost::Path TileCost::path(const TileShape& shape, const std::vector<TileStep>& steps, bool is_inner) const {
    const double cells = real(volume(shape.brick));
    Path path;
    for (const TileStep& step : steps) {
        path.barriers += (step.waits_to_share ? 1 : 0) + (step.shares.empty() ? 0 : 1);
        for (const TileStep::Share& share : step.shares)
            path.shared_words += std::popcount(share.cells) * words_of(stencil_.fields[share.field]);
        for (const TileStep::Run& run : step.runs) {
            for (const uint32_t field : run.pocketed) path.shared_words += 2 * cells * words_of(stencil_.fields[field]);
            double decoded = 0;
            for (const uint32_t site : run.shared_sites) {
                const Routes& routes = run.part->interior ? run.part->interior->routes : run.routes();
                const double places = routes.contains(site) ? real(std::ssize(routes.at(site))) : 1;
                decoded += run.part->interior && run.part->interior->sites_led_by_data.contains(site) ? 2 : places;
            }
            if (run.clamps) path.shared_words += cells * real(std::ssize(run.routes())) / 2;
            const double own = run.is_by_example ? run.part->interior->instructions
                                                 : run.part->instructions +
                                                       share_of_indexing * kernel(step.step).summary->instructions;
            // Few threads have a minor part's cells.
            const double part_of_cells = stencil_.is_minor(*run.part) ? 0.25 : 1;
            path.instructions += cells * (part_of_cells * (own + instructions_to_decode * decoded) +
                                          (is_inner ? 0 : instructions_to_guard));
            path.shared_words += part_of_cells * (cells * decoded + words_from_neighbours(stencil_, shape, run));
        }
    }
    path.instructions *= share_issued;
    if (shape.stream != 0) path.instructions += instructions_to_stream * cells * words_held();
    if (!is_inner) path.instructions *= border_slow_down;
    return path;
}

TileCost::Paths TileCost::paths(const TileShape& shape, const TileLayout& layout) const {
    return {path(shape, layout.inner, true), path(shape, layout.border, false),
            layout.held_planes - 1 - layout.finished_plane};
}

double TileCost::time_for_traffic(const TileShape& shape, int64_t kernels) const {
    auto loaded = real(stencil_.input_bytes), in_use = loaded;
    double stored = 0;
    for (uint32_t i = 0; i < stencil_.fields.size(); ++i) {
        const Field& field = stencil_.fields[i];
        const double live = bytes_of(field, field.touched) - bytes_of(field, field.dead);
        loaded += live;
        stored +=
            (field.is_carried() ? live : 0) + (field.is_read_later ? bytes_of(field, field.dead) / real(kernels) : 0);
        in_use += live * (needs_second_copy(stencil_, shape, i) ? 2 : 1);
    }
    // The cache serves the halos.
    double overlap = real(volume(tile_counts(stencil_, shape))) / real(stencil_.cells.volume());
    for (int axis = 0; axis < axis_count; ++axis)
        overlap *= real(shape.halo.before[axis] + shape.own_cells(axis) + shape.halo.after[axis]);
    const double through_cache = (loaded * overlap + stored) * (1 + passes_a_column * real(shape.brick[0] - 1));
    return std::max((loaded + stored) / bandwidth(in_use),
                    through_cache / (speed_of_overlap * graph_.settings.gpu.bytes_per_microsecond));
}

double TileCost::time_in_tiles(const TileShape& shape, const Paths& paths, int64_t kernels, int64_t trips) const {
    const format::GpuDescription& gpu = graph_.settings.gpu;
    const Point counts = tile_counts(stencil_, shape);
    const double each = std::ceil(real(volume(counts)) / real(gpu.multiprocessors));
    const double held = std::min<double>(each, shape.blocks_to_hold), waves = each / held;
    double inner_part = 1;
    for (int axis = 0; axis < std::min(stencil_.rank, shape.stream_axis()); ++axis)
        inner_part *= stencil_.wraps[axis] ? 1 : std::max(0.0, 1 - 2.2 / real(counts[axis]));
    const auto on_average = [&](const auto& cycles) {
        return std::lerp(cycles(paths.border), cycles(paths.inner), inner_part);
    };

    // What a block takes of its multiprocessor, and what one of its threads waits for.
    const auto busy = [&](const Path& path) {
        return real(volume(shape.threads)) * std::max((path.instructions + path.shared_words) / instructions_a_cycle,
                                                      path.shared_words / shared_words_a_cycle);
    };
    const auto serial = [&](const Path& path) {
        return cycles_a_barrier * path.barriers + cycles_an_instruction * (path.instructions + path.shared_words);
    };
    const double rounds = shape.stream != 0
                              ? real(shape.stream + shape.halo.before[shape.stream_axis()] + paths.planes_ahead)
                              : real(trips) / real(kernels);
    const double arithmetic = rounds / cycles_a_microsecond() *
                              (each * on_average(busy) + serial(paths.border) + (waves - 1) * on_average(serial));
    const double traffic = time_for_traffic(shape, kernels) + waves * gpu.latency.round / 2;
    // Only another block's arithmetic can hide a block's loads.
    const double exposed = 0.04 + 1.13 / held;
    return real(kernels) * (gpu.latency.node + 5 * gpu.latency.round + std::max(traffic, arithmetic) +
                            exposed * std::min(traffic, arithmetic));
}

}  // namespace cgc::plan
