#include "compiler/plan/tile_cost.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "compiler/plan/cost.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

/// What `instructions_per_microsecond` counts for each cycle of each multiprocessor, and what the hardware does in one.
constexpr double described_a_cycle = 153, instructions_a_cycle = 128, shared_words_a_cycle = 32;
/// Of a kernel's unoptimised instructions, those that are left with its indices not constants.
constexpr double share_of_indexing = 0.25;
constexpr double instructions_to_decode = 14, instructions_to_guard = 2;
constexpr double cache_speed_up = 1.6;

double real(int64_t value) { return static_cast<double>(value); }
double words_of(const Field& field) { return std::ceil(real(field.cell_bytes()) / 4); }

double bytes_of(const Field& field, const Box& cells) { return real(cells.volume() * field.cell_bytes()); }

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

const KernelRef& TileCost::kernel(size_t step) const { return graph_.kernels[std::get<Launch>(steps_[step].work).kernel]; }

double TileCost::bandwidth(double bytes_in_use) const {
    const bool fits = bytes_in_use < static_cast<double>(usable_cache_bytes(graph_));
    return graph_.settings.gpu.bytes_per_microsecond * (fits ? cache_speed_up : 1);
}

double TileCost::time_untiled() const {
    const format::GpuDescription& gpu = graph_.settings.gpu;
    auto in_use = real(stencil_.input_bytes);
    for (const Field& field : stencil_.fields) in_use += bytes_of(field, field.touched);

    double total = 0, in_one_block = 0, instructions = 0;
    std::map<uint32_t, double> read, written;
    std::set<uint32_t> read_from_neighbours;
    const auto end_kernel = [&] {
        double bytes = 0;
        for (const auto* fields : {&read, &written}) {
            for (const auto& [field, own] : *fields) bytes += own;
        }
        const double arithmetic = instructions / gpu.instructions_per_microsecond;
        if (getenv("CGC_TILE_LOG")) fmt::print(stderr, "UNT {} {} {} {} {}\n", bytes, instructions, in_use, stencil_.input_bytes, stencil_.cells.volume()); // TEMP
        total += gpu.latency.node + std::max(bytes / bandwidth(in_use), arithmetic);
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
                       return written.contains(own.field) && (own.offsets != Box::at({}) || stencil_.is_minor(part));
                   });
        };
        if (std::ranges::any_of(parts, must_wait)) end_kernel();
        for (const Part& part : parts) {
            instructions += real(part.cells.volume()) *
                            (part.instructions + share_of_indexing * kernel(step).summary->instructions);
            for (const Part::Read& own : part.reads) {
                if (!written.contains(own.field))
                    read[own.field] = std::max(read[own.field], bytes_of(stencil_.fields[own.field], part.cells));
                if (own.offsets != Box::at({})) read_from_neighbours.insert(own.field);
            }
            for (const uint32_t field : part.written_fields)
                written[field] = std::max(written[field], bytes_of(stencil_.fields[field], part.cells));
        }
    }
    end_kernel();
    return std::min(total + real(stencil_.input_bytes) / bandwidth(in_use), in_one_block);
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
    return path;
}

TileCost::Paths TileCost::paths(const TileShape& shape, const TileLayout& layout) const {
    return {path(shape, layout.inner, true), path(shape, layout.border, false),
            layout.held_planes - 1 - layout.finished_plane};
}

double TileCost::time_in_tiles(const TileShape& shape, const Paths& paths, int64_t kernels, int64_t trips) const {
    const format::GpuDescription& gpu = graph_.settings.gpu;
    const double multiprocessors = real(gpu.multiprocessors), threads = real(volume(shape.threads));
    const double cycles_a_microsecond = gpu.instructions_per_microsecond / multiprocessors / described_a_cycle;
    const Point counts = tile_counts(stencil_, shape);
    const double tiles = real(volume(counts));
    double inner_part = 1, cells = real(volume(shape.threads) * volume(shape.brick));
    for (int axis = 0; axis < std::min(stencil_.rank, shape.stream_axis()); ++axis)
        inner_part *= stencil_.wraps[axis] ? 1 : std::max(0.0, 1 - 2.2 / real(counts[axis]));
    const double rounds = shape.stream != 0 ? real(shape.stream + shape.halo.before[shape.stream_axis()] + paths.planes_ahead) : real(trips) / real(kernels);
    if (shape.stream != 0) cells *= real(shape.stream + shape.halo.before[shape.stream_axis()] + shape.halo.after[shape.stream_axis()]);

    double loaded = 0, stored = 0, in_use = real(stencil_.input_bytes), words_loaded = 0, words_stored = 0;
    for (uint32_t i = 0; i < stencil_.fields.size(); ++i) {
        const Field& field = stencil_.fields[i];
        const double live = bytes_of(field, field.touched) - bytes_of(field, field.dead);
        loaded += live;
        stored += (field.is_carried() ? live : 0) + (field.is_read_later ? bytes_of(field, field.dead) / real(kernels) : 0);
        in_use += live * (needs_second_copy(stencil_, shape, i) ? 2 : 1);
        if (field.dead.empty()) words_loaded += words_of(field);
        if (field.dead.empty() || (kernels == 1 && field.is_read_later)) words_stored += words_of(field);
    }
    const double overlap = tiles * cells / real(stencil_.cells.volume());
    const double inputs = real(stencil_.input_bytes);
    const double memory = (loaded + stored + inputs) / bandwidth(in_use);
    const double cache = ((loaded + inputs) * overlap + stored) * real(shape.brick[0] + 3) / 4 / bandwidth(0);
    const auto throughput = [&](const Path& path) {
        return rounds * threads * std::max((path.instructions + path.shared_words) / instructions_a_cycle, path.shared_words / shared_words_a_cycle) / cycles_a_microsecond;
    };
    const double each = std::ceil(tiles / multiprocessors), held = std::min<double>(each, shape.blocks_to_hold);
    const double waves = std::ceil(each / held);
    const double arithmetic = each * (inner_part * throughput(paths.inner) + (1 - inner_part) * throughput(paths.border));
    const Path& slowest = waves > 1 && inner_part > 0.5 ? paths.inner : paths.border;
    const double chain = rounds * (60 * slowest.barriers + 2 * (slowest.instructions + slowest.shared_words)) / cycles_a_microsecond;
    const double traffic = std::max(memory, cache);
    const double compute = arithmetic + waves * chain / held;
    debug = fmt::format("tr={} words={} ", paths.inner.barriers, words_held()) + fmt::format("tiles={} rounds={} held={} inner={} mem={} cache={} ii={} is={} ib={} bi={} bs={} bb={} wl={} ws={} overlap={} kernels={} loaded={} stored={} inputs={} inuse={}", tiles, rounds, held, inner_part, memory, cache, paths.inner.instructions, paths.inner.shared_words, paths.inner.barriers, paths.border.instructions, paths.border.shared_words, paths.border.barriers, words_loaded, words_stored, overlap, kernels, loaded, stored, inputs, in_use);
    return real(kernels) * (gpu.latency.node + waves * gpu.latency.round + std::max(traffic, compute) + std::min(traffic, compute) / held);
}

}  // namespace cgc::plan
