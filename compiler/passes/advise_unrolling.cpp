#include <boost/range/adaptor/reversed.hpp>

#include "compiler/choices.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/kernels/effects/inputs.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/legality.hpp"

namespace cgc::passes {
namespace {

using namespace ir;
using namespace plan;

constexpr Wide most_instructions = 3000;
constexpr Wide most_trips_in_full = 64;
/// Trips that are left over run one by one, so more than this would slow loops of middling length.
constexpr Wide usual_times = 16;
/// In a loop this long they hardly count.
constexpr Wide least_trips_for_more = 512;

/// Of one loop in the source, over all the launches that run it.
struct Demand {
    Wide trips = 0;
    Wide instructions = 0;
    bool is_worth_deepening = true;
    bool has_few_threads = false;
    bool is_starved = true;  ///< Always long, in so few threads that only a deep loop keeps the memory busy.
    Wide most_times = 0;
    bool is_nest_too_large = false;
    Wide trips_in_tiles = 0;  ///< There the addresses must be constants.
    bool is_uneven = false;   ///< Some threads may make fewer trips.
    bool has_fixed_bounds = true;

    /// With a count, a thread that makes fewer trips would run them all one by one. Without, NVRTC finds the bound.
    bool needs_no_count() const { return is_uneven && has_fixed_bounds && trips_in_tiles == 0 && times() == trips; }

    /// 0 leaves it to NVRTC.
    Wide times() const {
        if (trips_in_tiles != 0) return trips_in_tiles;
        if (is_nest_too_large) return 0;
        // NVRTC makes a loop that may be long into three, which costs more than a few trips do.
        const bool is_small = trips * instructions <= most_instructions;
        if (trips <= Footprint::short_loop) return is_small ? trips : 0;
        if (!is_worth_deepening || !has_few_threads) return 0;
        if (trips <= most_trips_in_full && is_small) return trips;
        for (Wide times = is_starved ? most_times : usual_times; times >= usual_times; times /= 2) {
            if (times * instructions <= most_instructions) return times;
        }
        return 0;
    }
};

using Place = std::tuple<uint32_t, std::string_view, uint32_t>;

Place place_of(const KernelRef& kernel, const kernels::Loop& loop) {
    return {kernel.unit, loop.where.file, loop.where.position.line};
}

/// Otherwise a loop may be far shorter than its bound.
bool has_fixed_integers(const Graph& graph, const Launch& launch) {
    return std::ranges::all_of(launch.arguments, [&](const Argument& argument) {
        return std::ranges::all_of(argument.fields, [&](const Argument::Field& field) {
            return graph.exprs.as_integer(field.value) || graph.exprs.has(field.value, Op::address) ||
                   format::is_floating(graph.exprs.type(field.value));
        });
    });
}

/// Those of the producers that the node works out in its loads.
Wide recomputed_instructions(const Graph& graph, const Node& node) {
    Wide instructions = 0;
    for_each_within(node, [&](const Node& inner) {
        const auto* recomputation = std::get_if<Recomputation>(&inner.work);
        for (size_t part = 0; recomputation && part + 1 < recomputation->parts.size(); ++part) {
            for_each_launch(recomputation->parts[part], [&](const Launch& launch) {
                instructions += graph.kernels[launch.kernel].summary->instructions;
            });
        }
    });
    return instructions;
}

/// Unrolling a loop repeats what unrolling added to the loops inside it. Inner ones gain more, so they come first.
void limit_nests(const KernelRef& kernel, std::map<Place, Demand>& demands) {
    std::map<uint32_t, Wide> added_at_depth;
    for (const kernels::Loop& loop : boost::adaptors::reverse(kernel.summary->loops)) {
        const Wide body = loop.instructions + std::exchange(added_at_depth[loop.depth + 1], 0);
        Demand& demand = demands[place_of(kernel, loop)];
        demand.is_nest_too_large |= body * demand.times() > most_instructions;
        added_at_depth[loop.depth] += body * std::max<Wide>(1, demand.times()) - loop.instructions;
    }
}

}  // namespace

void advise_unrolling(Graph& graph) {
    std::map<Place, Demand> demands;
    for_each_body(graph.body, [&](const Body& body) {
        for (const Node& node : body.nodes) {
            if (!is_kernel(node)) continue;
            const Wide threads = threads_started(graph, node);
            const bool has_few_threads = threads <= enough_threads(graph);
            const Wide recomputed = recomputed_instructions(graph, node);
            for_each_launch(node, [&](const Launch& launch) {
                const KernelRef& kernel = graph.kernels[launch.kernel];
                for (size_t i = 0; i < kernel.summary->loops.size(); ++i) {
                    const kernels::Loop& loop = kernel.summary->loops[i];
                    Demand& demand = demands[place_of(kernel, loop)];
                    demand.is_uneven |= (demand.trips != 0 && demand.trips != launch.footprint->trips[i]) ||
                                        kernels::inputs_of(*kernel.summary, loop.again).indices.any();
                    demand.has_fixed_bounds &= launch.variation == Variation::none && has_fixed_integers(graph, launch);
                    demand.trips = std::max(demand.trips, launch.footprint->trips[i]);
                    demand.instructions = std::max<Wide>(demand.instructions, loop.instructions + recomputed);
                    // Blocks that wait for each other can't spare the registers.
                    demand.is_worth_deepening &= loop.is_worth_deepening && !kernel.summary->talks_across_blocks;
                    if (std::holds_alternative<Tiling>(node.work) &&
                        (i != kernel.summary->axis_loop || launch.footprint->trips[i] <= most_unpicked_trips))
                        demand.trips_in_tiles =
                            std::max(demand.trips_in_tiles, std::min(launch.footprint->trips[i], most_trips_in_full));
                    demand.has_few_threads |= has_few_threads;
                    demand.is_starved &= 4 * threads <= enough_threads(graph) && !resident_sequence(node) &&
                                         launch.footprint->trips[i] >= least_trips_for_more &&
                                         launch.footprint->trips[i] < INT32_MAX / 2 &&
                                         has_fixed_integers(graph, launch);
                    if (demand.is_starved) demand.most_times = chosen(graph, "deepest_unrolling");
                }
            });
        }
    });
    for (const KernelRef& kernel : graph.kernels) limit_nests(kernel, demands);
    for (const auto& [place, demand] : demands) {
        const auto& [unit, file, line] = place;
        if (demand.times() <= 1) continue;
        graph.unrolling[unit][{std::string(file), line}] =
            demand.needs_no_count() ? 0 : static_cast<uint32_t>(demand.times());
        ++graph.statistics["loops in kernels unrolled"];
    }
}

}  // namespace cgc::passes
