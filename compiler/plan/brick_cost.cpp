#include "compiler/plan/brick_cost.hpp"

#include <cmath>

#include "compiler/kernels/effects/inputs.hpp"
#include "compiler/plan/cost.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

/// A multiprocessor looks up one line of its cache in each cycle, and the second-level cache moves sectors.
constexpr Wide line_bytes = 128, sector_bytes = 32;
constexpr double instructions_a_cycle = 153;
/// Of unoptimised IR. Nearly all are address arithmetic, which is folded or shared.
constexpr double instructions_an_access = 10;
/// Compared with memory.
constexpr double speed_of_cache = 1.5;
/// Only a type's range bounds a loop that may make more.
constexpr Wide most_known_trips = Wide{1} << 24;

double as_real(Wide value) { return static_cast<double>(value); }

}  // namespace

BrickCost::BrickCost(const Graph& graph, const Launch& launch, const analysis::ThreadBox& box)
    : graph_(graph), box_(box) {
    const std::vector<Domain::Digit>& digits = box.footprint.domain->digits;
    for (size_t i = 0; i < digits.size(); ++i)
        extents_[i] = std::max<Wide>(1, graph.exprs.range(digits[i].extent).high - digits[i].first);

    const auto is_x = [](const Domain::Digit& digit) {
        return digit.axis == 0 && digit.kind != Domain::Digit::Kind::block;
    };
    own_x_ = std::ranges::find_if(digits, is_x) - digits.begin();

    const kernels::Summary& summary = *graph.kernels[launch.kernel].summary;
    instructions_ = summary.instructions;
    std::map<int64_t, Use> inside{{kernels::Loop::none, {}}};
    for (size_t i = 0; i < summary.loops.size(); ++i) {
        const kernels::Loop& loop = summary.loops[i];
        const Use outside = inside[loop.parent];
        const double trips = box.footprint.trips[i] < most_known_trips ? as_real(box.footprint.trips[i]) : 8;
        inside[loop.number] = {outside.times * trips, loop.depth == 1 ? loop.number : outside.outermost_loop};
        instructions_ += outside.times * std::max(0.0, trips - 1) * loop.instructions;
    }
    const double all_instructions = instructions_;
    for (const Touch& touch : box.footprint.touches) {
        instructions_ -= instructions_an_access * inside[touch.access->loop].times;
        // What stays at one address stays in a register.
        const kernels::Inputs inputs = kernels::inputs_of(summary, touch.access->address);
        const bool moves = inputs.has_unknown || !inputs.loops.empty() || !touch.access->is_plain;
        uses_.push_back(moves ? inside[touch.access->loop] : Use{});
    }
    instructions_ = std::max(instructions_, all_instructions / 16);
}

double BrickCost::different_addresses(size_t touch, const PerDigit& brick) const {
    double count = 1;
    for (size_t digit = 0; digit < brick.size(); ++digit)
        count *= box_.steps[touch][digit] == 0 ? 1 : as_real(brick[digit]);
    return count;
}

double BrickCost::loads_in(const kernels::Loop& loop, const PerDigit& brick) const {
    double loads = 0;
    for (size_t touch = 0; touch < uses_.size(); ++touch) {
        if (uses_[touch].outermost_loop == loop.number) loads += uses_[touch].times * different_addresses(touch, brick);
    }
    return loads / as_real(brick[0] * brick[1] * brick[2]);
}

double BrickCost::pieces_reached(size_t touch, const PerDigit& threads, const PerDigit& spacing, Wide unit) const {
    const Wide size = std::max<Wide>(1, box_.footprint.touches[touch].access->size);
    // A brick's neighbouring values are reached together.
    Wide together = 1;
    std::array<std::pair<Wide, Wide>, 3> moves;
    for (size_t digit = 0; digit < moves.size(); ++digit) {
        // An index that is loaded or computed is taken to keep the launch's own neighbours together.
        const Wide step = box_.steps[touch][digit].value_or(digit == own_x_ ? size : unit);
        if (step == size) together = spacing[digit];
        moves[digit] = {step * spacing[digit], std::min(threads[digit], ceil_div(extents_[digit], spacing[digit]))};
    }
    std::ranges::sort(moves);
    Wide span = size * together, runs = 1;
    for (const auto& [step, count] : moves) {
        if (step <= std::max(span, unit))
            span += step * (count - 1);
        else
            runs *= count;
    }
    return as_real(runs * ceil_div(span, unit)) / as_real(together);
}

double BrickCost::time(const ThreadLayout& layout) const {
    const format::GpuDescription& gpu = graph_.settings.gpu;
    double warps = as_real(layout.repeats), blocks = 1;
    for (size_t digit = 0; digit < extents_.size(); ++digit) {
        warps *= as_real(ceil_div(extents_[digit], layout.brick[digit] * layout.warp[digit]));
        blocks *= as_real(ceil_div(extents_[digit], layout.brick[digit] * layout.block[digit]));
    }
    double lines = 0, sectors = 0;
    for (size_t touch = 0; touch < uses_.size(); ++touch) {
        const double accesses = warps * different_addresses(touch, layout.brick);
        lines += accesses * uses_[touch].times * pieces_reached(touch, layout.warp, layout.brick, line_bytes);
        // A block's warps find each other's loads in their own cache, but every store goes on.
        sectors += box_.footprint.touches[touch].access->writes
                       ? accesses * pieces_reached(touch, layout.warp, layout.brick, sector_bytes)
                       : blocks * different_addresses(touch, layout.brick) *
                             pieces_reached(touch, layout.block, layout.brick, sector_bytes);
    }
    const double part_of_gpu = std::min(1.0, blocks / as_real(gpu.multiprocessors));
    const double instructions_a_microsecond = gpu.instructions_per_microsecond * part_of_gpu;
    const double elements = 32 * warps * as_real(layout.brick[0] * layout.brick[1] * layout.brick[2]);
    const double work = std::max({lines * instructions_a_cycle / instructions_a_microsecond,
                                  elements * instructions_ / instructions_a_microsecond,
                                  sectors * sector_bytes / (speed_of_cache * gpu.bytes_per_microsecond * part_of_gpu),
                                  blocks * gpu.latency.block_start});
    return as_real(layout.idle_blocks) * gpu.latency.block_start + work;
}

}  // namespace cgc::plan
