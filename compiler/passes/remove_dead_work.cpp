#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/kernels/effects/footprint.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

/// Goes backwards through a list. `is_read` marks the buffers that something later may read.
void sweep(Graph& graph, Region& region, std::vector<bool>& is_read) {
    const auto note_reads = [&](const Node& node) {
        for (const Effect& effect : node.effects) is_read[effect.buffer] = is_read[effect.buffer] || !effect.writes;
    };
    const auto matters = [&](const Effect& effect) {
        const Buffer& buffer = graph.buffers[effect.buffer];
        const bool is_scratch = buffer.kind == BufferKind::temporary || buffer.kind == BufferKind::slot;
        // Another statement may be ordered after this one's label.
        if (buffer.kind == BufferKind::token && !buffer.escapes) return true;
        return effect.writes && (!is_scratch || buffer.escapes || is_read[effect.buffer]);
    };
    std::vector<Node> kept;
    for (auto node = region.nodes.rbegin(); node != region.nodes.rend(); ++node) {
        const auto* launch = std::get_if<Launch>(&node->work);
        if (auto* conditional = std::get_if<Conditional>(&node->work)) {
            if (conditional->is_loop) note_reads(*node);
            for (Region& body : conditional->bodies) sweep(graph, body, is_read);
        } else if (std::ranges::none_of(node->effects, matters) && !(launch && launch->footprint->has_other_effects)) {
            ++graph.statistics["dead nodes removed"];
            graph.removed.push_back(node->origin);
            continue;
        }
        note_reads(*node);
        kept.push_back(std::move(*node));
    }
    std::ranges::reverse(kept);
    region.nodes = std::move(kept);
}

}  // namespace

void remove_dead_work(Graph& graph, const Options&) {
    std::vector<bool> is_read(graph.buffers.size());
    sweep(graph, graph.body, is_read);
    refresh_conditionals(graph);
}

}  // namespace cgc::passes
