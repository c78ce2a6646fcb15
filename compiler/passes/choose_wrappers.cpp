#include "compiler/ir/bricks.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/legality.hpp"

namespace cgc::passes {
namespace {

using namespace ir;
using namespace plan;

/// What a kernel that keeps many loads in flight should have for each thread, at least and if there are many waves.
constexpr uint32_t least_registers = 40, ample_registers = 64;

/// Whether other work was added to the blocks of a launch whose shape is its own.
bool has_guests(const Node& node) {
    bool found = false;
    for_each_within(node, [&](const Node& part) {
        const Sequence* sequence = thread_sequence(part);
        found |= std::holds_alternative<Epilogue>(part.work) || std::holds_alternative<Recomputation>(part.work) ||
                 (sequence && sequence->elements.share != 0 && sequence->elements.pitch != 0);
    });
    return found;
}

/// Left alone, ptxas saves registers for as many blocks as fit, and so keeps few of a loop's loads in flight.
uint32_t blocks_to_hold(Graph& graph, const Node& node) {
    if (const auto* tiling = std::get_if<Tiling>(&node.work)) return tiling->shape.blocks_to_hold;
    if (const Bricks* bricks = bricks_of(node); bricks && bricks->blocks_to_hold != 0) return bricks->blocks_to_hold;
    bool gathers = false, may_wait = false;
    for_each_launch(node, [&](const Launch& launch) {
        const kernels::Summary& summary = *graph.kernels[launch.kernel].summary;
        // Blocks that wait for each other must all stay resident.
        may_wait |= summary.talks_across_blocks;
        for (size_t i = 0; i < summary.loops.size(); ++i)
            gathers |= summary.loops[i].is_worth_deepening && launch.footprint->trips[i] > Footprint::short_loop;
    });
    if (may_wait || resident_sequence(node) || !(gathers || has_guests(node))) return 0;
    const Wide threads = ceil_div(shape_of(graph, node).threads(), 32) * 32;
    const Wide one_wave =
        std::max<Wide>(1, ceil_div(threads_started(graph, node), threads * graph.settings.gpu.multiprocessors));
    if (!gathers && one_wave * threads <= occupancy(graph, ample_registers)) return 0;
    // A grid that just fills the GPU would take nearly twice as long if a guest's registers made it a second wave.
    const Wide blocks = !gathers || one_wave * threads <= occupancy(graph, least_registers)
                            ? one_wave
                            : occupancy(graph, ample_registers) / threads;
    // Every GPU holds 16 blocks.
    return blocks <= 16 && blocks * threads <= occupancy(graph, registers_needed(graph, node)) ? blocks : 0;
}

}  // namespace

void choose_wrappers(Graph& graph) {
    const bool optimises = graph.settings.level >= 2;
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : body.nodes) {
            const auto* launch = std::get_if<Launch>(&node.work);
            node.is_wrapped =
                !launch ? is_kernel(node)
                        : node.guard || launch->stand_ins || takes_device_values(graph, node) ||
                              graph.kernels[launch->kernel].is_always_wrapped ||
                              (optimises && can_be_wrapped(graph, *launch) && launch->variation != Variation::block);
            if (node.is_wrapped && optimises) node.blocks_to_hold = blocks_to_hold(graph, node);
        }
    });
}

}  // namespace cgc::passes
