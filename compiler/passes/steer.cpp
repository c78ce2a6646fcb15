// Knobs that overrule what an earlier pass decided. Without a schedule these passes change nothing.
#include "compiler/choices.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/search.hpp"

namespace cgc::passes {

using namespace ir;

void steer_threads(Graph& graph) {
    // NVRTC's time grows faster than the code.
    constexpr int64_t most_instructions = 8000;
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : body.nodes) {
            const Domain* domain = domain_of(node);
            const bool is_ours = domain ? graph.exprs.known(domain->count) != Known::device
                                        : thread_sequence(node) && thread_sequence(node)->elements.most_blocks == 0;
            // Smaller blocks might be too many for a grid.
            if (!is_ours || graph.exprs.range(element_count(node)).high / 32 > INT32_MAX) continue;
            const int64_t threads = chosen(graph, "threads"), rounds = chosen(graph, "rounds");
            if (threads == 0 && rounds == 0) continue;
            plan::run_by_element(graph, node);
            Sequence& sequence = *thread_sequence(node);
            if (threads != 0) sequence.shape.block[0] = threads;
            int64_t instructions = 0;
            for_each_launch(node, [&](const Launch& launch) {
                instructions += graph.kernels[launch.kernel].summary->instructions;
            });
            if (rounds != 0 && rounds * sequence.elements.width * instructions <= most_instructions)
                sequence.elements.rounds = rounds;
            if (sequence.elements.rounds == 1 && sequence.elements.width == 1) sequence.elements.pitch = 0;
        }
    });
}

void steer_edges(Graph& graph) {
    enum Release : int64_t { as_planned, late, early };
    enum Keep : int64_t { all, after_small, after_large };
    for_each_body(graph.body, [&](Body& body) {
        std::set<uint32_t> overlapped;
        for (Node& node : body.nodes) {
            if (std::ranges::none_of(node.dependencies, &format::Dependency::programmatic)) continue;
            const bool follows_small = std::ranges::all_of(node.dependencies, [&](const format::Dependency& edge) {
                return body.nodes[edge.node].releases_early;
            });
            const int64_t keep = chosen(graph, "programmatic");
            for (format::Dependency& edge : node.dependencies) {
                edge.programmatic &= keep == all || follows_small == (keep == after_small);
                if (edge.programmatic) overlapped.insert(edge.node);
            }
        }
        const int64_t release = overlapped.empty() ? as_planned : chosen(graph, "release");
        for (uint32_t node = 0; release != as_planned && node < body.nodes.size(); ++node)
            body.nodes[node].releases_early = release == early && overlapped.contains(node);
    });
}

}  // namespace cgc::passes
