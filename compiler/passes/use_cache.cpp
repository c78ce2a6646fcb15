#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/legality.hpp"
#include "compiler/plan/storage.hpp"

namespace cgc::passes {
namespace {

using namespace ir;
using namespace plan;

bool can_run_backwards(const Graph& graph, const Node& node) {
    // Threads that stride each go over all of the elements.
    if (const Sequence* sequence = thread_sequence(node)) return sequence->elements.most_blocks == 0;
    if (const auto* epilogue = std::get_if<Epilogue>(&node.work))
        return can_run_backwards(graph, epilogue->parts.front());
    if (std::holds_alternative<Tiling>(node.work)) return false;
    if (const auto* launch = std::get_if<Launch>(&node.work); launch && !can_be_wrapped(graph, *launch)) return false;
    return has_own_blocks(node) && can_move_blocks(graph, node);
}

void alternate_directions(Graph& graph, Body& body) {
    // For each buffer, the last large node's use of it.
    struct Sweep {
        Effect bytes;
        bool was_backwards = false;
    };
    std::unordered_map<BufferId, Sweep> sweeps;
    for (Node& node : body.nodes) {
        if (bytes_moved(graph, node) < usable_cache_bytes(graph) / 2) continue;
        Wide lead_of_ends = 0;
        for (const Effect& effect : node.effects) {
            const auto sweep = sweeps.find(effect.buffer);
            if (sweep == sweeps.end() || effect.writes || graph.buffers[effect.buffer].kind == BufferKind::token)
                continue;
            const auto& [bytes, was_backwards] = sweep->second;
            const Wide common = Wide{std::min(bytes.end, effect.end)} - std::max(bytes.begin, effect.begin);
            lead_of_ends += std::max<Wide>(common, 0) * (was_backwards ? -1 : 1);
        }
        node.runs_backwards = lead_of_ends > 0 && can_run_backwards(graph, node);
        if (node.runs_backwards) ++graph.statistics["kernels run backwards"];
        for (const Effect& effect : node.effects) sweeps[effect.buffer] = {effect, node.runs_backwards};
    }
}

/// Only in the graph's own list: a loop comes back to its data.
void mark_last_uses(Graph& graph) {
    std::vector<bool> is_used_later(graph.buffers.size());
    for (auto node = graph.body.nodes.rbegin(); node != graph.body.nodes.rend(); ++node) {
        Sequence* sequence = thread_sequence(*node);
        // A loop that strides counts on the compiler to move the loads of several trips together.
        if (sequence && sequence->elements.most_blocks == 0 && bytes_moved(graph, *node) > usable_cache_bytes(graph) &&
            loose_streams(graph, *sequence).empty()) {
            for (Storage& storage : sequence->storage) {
                storage.is_last_use = !is_used_later[storage.buffer] && storage.loads != storage.stores;
                if (storage.is_last_use) ++graph.statistics["arrays that the cache drops first"];
            }
        }
        for (const Effect& effect : node->effects) is_used_later[effect.buffer] = true;
    }
}

}  // namespace

void use_cache(Graph& graph) {
    for_each_body(graph.body, [&](Body& body) { alternate_directions(graph, body); });
    mark_last_uses(graph);
}

}  // namespace cgc::passes
