// A node's grid is fixed before the graph runs, so real blocks stand in for those of a grid that is a device value:
//
//     k<<<min(n, 64), 256>>>(…)    64 blocks, of which those from n on exit
//     k<<<n, 256>>>(…)             enough blocks to fill the GPU, which take the n in turn
//                                  or, if they can't: for (first = 0; first < n; first += wave) a wave of blocks
#include <utility>

#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/cost.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

constexpr std::array<int64_t, 3> largest_grid{INT32_MAX, UINT16_MAX, UINT16_MAX};
/// A block takes time to start even if it has nothing to do.
constexpr int64_t most_blocks_a_multiprocessor = 16;
/// A wave fills the GPU this many times, so that the wait at its end counts for little.
constexpr int64_t fills_a_wave = 4;

/// A grid that CUDA would refuse has no blocks.
Expr valid_extent(ExprPool& exprs, Expr blocks, int axis) {
    const Expr nought = exprs.integer(0), most = exprs.integer(largest_grid[axis]);
    return exprs.select(exprs.binary(Op::less_equal, blocks, most),
                        exprs.binary(Op::min, exprs.binary(Op::max, blocks, nought), most), nought);
}

/// More than any GPU holds at once.
int64_t blocks_beyond_any_gpu(int64_t threads) {
    constexpr int64_t multiprocessors = 256, blocks_each = 32, threads_each = 2048;
    return multiprocessors * std::min(blocks_each, threads_each / threads);
}

/// Gives whether the launch needs more than one wave.
bool choose_stand_ins(Graph& graph, Launch& launch) {
    for (int axis = 0; axis < 3; ++axis) launch.grid[axis] = valid_extent(graph.exprs, launch.grid[axis], axis);
    const KernelRef& kernel = graph.kernels[launch.kernel];
    const Shape shape{launch.grid, launch.block};
    const int64_t threads = shape.threads();
    const int64_t fill =
        graph.settings.gpu.multiprocessors *
        std::clamp<int64_t>(plan::occupancy(graph, kernel.registers) / threads, 1, most_blocks_a_multiprocessor);
    // A thread that skips a barrier must exit, or it would meet the others at the wrong one. A block that waits for
    // another must not hold it up: within a wave, they start as they would have.
    const bool can_take_turns = kernel.summary->forks.empty() && !kernel.summary->may_wait;
    const int64_t count = can_take_turns             ? fill
                          : kernel.summary->may_wait ? blocks_beyond_any_gpu(threads)
                                                     : fills_a_wave * fill;
    const Wide most = graph.exprs.range(block_count(graph, shape)).high;
    launch.stand_ins = {static_cast<int64_t>(std::clamp<Wide>(most, 1, count)), can_take_turns && most > count};
    const bool needs_waves = !can_take_turns && most > count;
    ++graph.statistics[needs_waves                    ? "device grids run in waves"
                       : launch.stand_ins->take_turns ? "device grids run in turn"
                                                      : "device grids run up to their bounds"];
    return needs_waves;
}

/// Appends a loop round the launch.
void add_waves(Graph& graph, Node node, BodyId body, std::vector<Node>& nodes) {
    ExprPool& exprs = graph.exprs;
    auto& launch = std::get<Launch>(node.work);
    const Expr slot = exprs.address(graph.buffers.size());
    graph.buffers.push_back(
        {.name = "first block", .kind = BufferKind::slot, .bytes = 8, .element_size = 8, .alignment = 8});
    const Expr first = exprs.load(slot, ScalarType::i64), blocks = block_count(graph, {launch.grid});
    const Expr next = exprs.binary(Op::add, first, exprs.integer(launch.stand_ins->count));
    launch.stand_ins->first = first;

    Conditional loop{graph.condition_count++, true, {{body}}};
    Origin origin = node.origin;
    origin.name = "decide";
    const auto starting_at = [&](Expr block) {
        return Node{Assign{{{slot, block}}, {{loop.condition, exprs.binary(Op::less, block, blocks)}}}, origin};
    };
    nodes.push_back(starting_at(exprs.integer(0)));
    loop.bodies.front().nodes = {std::move(node), starting_at(next)};
    origin.name = "while";
    nodes.push_back({std::move(loop), std::move(origin)});
}

}  // namespace

void add_stand_ins(Graph& graph) {
    BodyId last_body = 0;
    for_each_body(graph.body, [&](const Body& body) { last_body = std::max(last_body, body.id); });
    for (const Buffer& buffer : graph.buffers) last_body = std::max(last_body, buffer.home);
    const auto is_late = [&](Expr blocks) { return graph.exprs.known(blocks) == Known::device; };
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : std::exchange(body.nodes, {})) {
            auto* launch = std::get_if<Launch>(&node.work);
            if (launch && std::ranges::any_of(launch->grid, is_late) && choose_stand_ins(graph, *launch))
                add_waves(graph, std::move(node), ++last_body, body.nodes);
            else
                body.nodes.push_back(std::move(node));
        }
    });
}

}  // namespace cgc::passes
