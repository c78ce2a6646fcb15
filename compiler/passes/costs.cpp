#include "compiler/passes/costs.hpp"

#include "compiler/ir/walk.hpp"
#include "compiler/kernels/effects/summary.hpp"

namespace cgc::passes {

using namespace ir;

uint64_t bytes_moved(const Graph& graph, const Node& node) {
    uint64_t bytes = 0;
    for (const format::Effect& effect : node.effects) {
        if (graph.buffers[effect.buffer].kind != BufferKind::token) bytes += effect.end - effect.begin;
    }
    return bytes;
}

void SharedMemory::add(const Graph& graph, const Node& node) {
    for_each_within(node, [&](const Node& inner) {
        if (const auto* group = std::get_if<Blockwise>(&inner.work)) {
            for (const Blockwise::Tile& tile : group->tiles) static_bytes_ += tile.bytes;
        }
        const auto* launch = std::get_if<Launch>(&inner.work);
        if (!launch) return;
        dynamic_bytes_ = std::max(dynamic_bytes_, launch->shared_bytes);
        if (kernels_.insert(launch->kernel).second)
            static_bytes_ += graph.kernels[launch->kernel].summary->static_shared_bytes;
    });
}

bool has_reductions(const Elementwise& group) {
    return std::ranges::any_of(group.parts,
                               [](const Node& part) { return std::get<Launch>(part.work).reduction.has_value(); });
}

const Launch* shape_of(const Node& node) {
    const auto* fused = std::get_if<Blockwise>(&node.work);
    return std::get_if<Launch>(fused ? &fused->parts.front().work : &node.work);
}

Expr block_count(Graph& graph, const Launch& launch) {
    ExprPool& exprs = graph.exprs;
    Expr count = exprs.integer(1);
    for (const Expr blocks : launch.grid)
        count = exprs.binary(Op::multiply, count, exprs.binary(Op::max, blocks, exprs.integer(0)));
    return count;
}

Expr block_count(Graph& graph, const Node& node) {
    if (const Launch* shape = shape_of(node)) return block_count(graph, *shape);
    const auto& group = std::get<Elementwise>(node.work);
    ExprPool& exprs = graph.exprs;
    const int64_t tile = int64_t{group.threads} * group.width * group.rounds;
    const Expr count =
        exprs.known(group.count) == Known::device
            ? exprs.integer(static_cast<int64_t>(std::min<Wide>(exprs.range(group.count).high, INT32_MAX)))
            : group.count;
    const Expr blocks =
        exprs.binary(Op::divide, exprs.binary(Op::add, count, exprs.integer(tile - 1)), exprs.integer(tile));
    if (!has_reductions(group)) return blocks;
    // A reduction strides over its elements, and gives a result even for none.
    const Expr one_wave = exprs.integer(multiprocessors * threads_per_multiprocessor / group.threads);
    return exprs.binary(Op::max, exprs.binary(Op::min, blocks, one_wave), exprs.integer(1));
}

LaunchShape launch_shape(Graph& graph, const Node& node) {
    if (const Launch* shape = shape_of(node)) return {shape->grid, shape->block};
    const Expr one = graph.exprs.integer(1);
    LaunchShape shape{{one, one, one}};
    if (const auto* group = std::get_if<Elementwise>(&node.work)) {
        shape.grid[0] = block_count(graph, node);
        shape.block[0] = group->threads;
    } else if (const auto* batch = std::get_if<Batch>(&node.work)) {
        shape.grid[0] = graph.exprs.integer(0);
        for (const Node& member : batch->members)
            shape.grid[0] = graph.exprs.binary(Op::add, shape.grid[0], block_count(graph, member));
        shape.block[0] = batch->threads;
    } else if (const auto* resident = std::get_if<Resident>(&node.work)) {
        shape.grid[0] = graph.exprs.integer(resident->blocks);
        shape.block[0] = resident->threads;
    }
    return shape;
}

}  // namespace cgc::passes
