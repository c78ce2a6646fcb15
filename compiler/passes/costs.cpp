#include "compiler/passes/costs.hpp"

namespace cgc::passes {

using namespace ir;

bool has_reductions(const Elementwise& group) {
    return std::ranges::any_of(group.parts,
                               [](const Node& part) { return std::get<Launch>(part.work).reduction.has_value(); });
}

Expr blocks_of(Graph& graph, const Elementwise& group) {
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

}  // namespace cgc::passes
