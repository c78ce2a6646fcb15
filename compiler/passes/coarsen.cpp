#include "compiler/ir/walk.hpp"
#include "compiler/passes/costs.hpp"
#include "compiler/passes/fusion.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

constexpr uint32_t rounds = 4;
/// With fewer, the coarsened kernel would leave much of the GPU idle.
constexpr int64_t fewest_elements = 2 * multiprocessors * threads_per_multiprocessor;

bool is_light(const Node& part) {
    const auto has_idle_elements = [](const kernels::ThreadSpace::Digit& digit) {
        return digit.radix > digit.extent + digit.extent / 4;
    };
    return !footprint_of(part).has_long_loops && std::ranges::none_of(space_of(part)->digits, has_idle_elements);
}

}  // namespace

void coarsen(Graph& graph, const Options&) {
    const auto is_large = [&](Expr count) { return graph.exprs.range(count).high >= fewest_elements; };
    for_each_region(graph.body, [&](Region& region) {
        for (Node& node : region.nodes) {
            if (space_of(node) && is_large(space_of(node)->count) && is_light(node)) make_elementwise(node);
            auto* group = std::get_if<Elementwise>(&node.work);
            if (!group || group->width > 1 || has_reductions(*group) || !is_large(group->count) ||
                !std::ranges::all_of(group->parts, is_light))
                continue;
            group->rounds = rounds;
            ++graph.statistics["kernels given more work per thread"];
        }
    });
}

}  // namespace cgc::passes
