#include <set>
#include <utility>

#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/legality.hpp"

namespace cgc::passes {
namespace {

using namespace ir;
using namespace plan;

constexpr uint32_t most_steps = 8;
constexpr size_t most_nodes = 64;

bool can_be_skipped(const Graph& graph, const Node& node) {
    const auto* launch = std::get_if<Launch>(&node.work);
    // A loop of waves mostly makes one trip.
    return is_kernel(node) && (!launch || (can_be_wrapped(graph, *launch) && !launch->runs_in_waves()));
}

/// The decisions of a loop's condition in one of its body's nodes.
std::vector<Assign::Decision*> decisions_in(Node& node, const Conditional& loop) {
    std::vector<Assign::Decision*> found;
    for_each_within(node, [&](Node& inner) {
        auto* assign = std::get_if<Assign>(&inner.work);
        for (size_t i = 0; assign && i < assign->decisions.size(); ++i) {
            if (assign->decisions[i].condition == loop.condition) found.push_back(&assign->decisions[i]);
        }
    });
    return found;
}

/// Copies of a body keep its temporaries live throughout, so two of them would no longer share memory.
bool has_several_temporaries(const Graph& graph, const Node& loop, BodyId body) {
    std::set<BufferId> own;
    for (const Effect& effect : loop.effects) {
        const Buffer& buffer = graph.buffers[effect.buffer];
        if (buffer.kind == BufferKind::temporary && buffer.home == body && buffer.declaration.file != 0 &&
            buffer.bytes > 256 && !buffer.version_of)
            own.insert(effect.buffer);
    }
    return own.size() > 1;
}

/// Each trip saved gains its overhead; on average half a trip's kernels start for nothing at the end.
uint32_t best_steps(Graph& graph, const Conditional& loop) {
    const std::vector<Node>& nodes = loop.bodies.front().nodes;
    const format::GpuDescription::Latencies& latency = graph.settings.gpu.latency;
    double idle_step = 0;
    for (const Node& node : nodes) {
        const Wide blocks = graph.exprs.range(block_count(graph, shape_of(graph, node))).high;
        idle_step += latency.node + static_cast<double>(blocks) * latency.block_start;
    }
    const auto overhead = [&](uint32_t each) {
        if (!loop.trip_count) return usual_trips / each * latency.conditional + (each - 1) / 2.0 * idle_step;
        const uint64_t trips = (*loop.trip_count + each - 1) / each;
        return static_cast<double>(trips) * latency.conditional +
               static_cast<double>(trips * each - *loop.trip_count) * idle_step;
    };
    uint32_t best = 1;
    for (uint32_t each = 2; each <= most_steps && each * nodes.size() <= most_nodes; each *= 2) {
        if (overhead(each) < overhead(best)) best = each;
    }
    return best;
}

void lengthen(Graph& graph, Node& node) {
    auto& loop = std::get<Conditional>(node.work);
    Body& body = loop.bodies.front();
    size_t decisions = 0;
    for (Node& inner : body.nodes) decisions += decisions_in(inner, loop).size();
    if (decisions != 1 || has_several_temporaries(graph, node, body.id) ||
        !std::ranges::all_of(body.nodes, [&](const Node& inner) { return can_be_skipped(graph, inner); }))
        return;
    loop.steps_a_trip = best_steps(graph, loop);

    const std::vector<Node> step = std::exchange(body.nodes, {});
    std::optional<BufferId> goes_on;
    for (uint32_t copy = 1; copy <= loop.steps_a_trip; ++copy) {
        const std::optional<BufferId> guard = goes_on;
        if (copy < loop.steps_a_trip) {
            goes_on = graph.buffers.size();
            graph.buffers.push_back({.name = "whether the loop goes on", .kind = BufferKind::slot, .bytes = 1});
        }
        for (const Node& original : step) {
            Node& added = body.nodes.emplace_back(original);
            if (guard) {
                added.guard = graph.exprs.load(graph.exprs.address(*guard), ScalarType::boolean);
                added.effects.push_back({*guard, 0, 1, false});
            }
            for (Assign::Decision* decision : decisions_in(added, loop)) {
                if (copy == loop.steps_a_trip) continue;
                decision->slot = graph.exprs.address(*goes_on);
                added.effects.push_back({*goes_on, 0, 1, true});
            }
            normalise(added.effects);
        }
    }
    if (loop.steps_a_trip > 1) ++graph.statistics["loops with several steps a trip"];
}

}  // namespace

void lengthen_trips(Graph& graph) {
    for_each_body(graph.body, [&](Body& body) {
        for (Node& node : body.nodes) {
            const auto* conditional = std::get_if<Conditional>(&node.work);
            if (conditional && conditional->is_loop && conditional->steps_a_trip == 1) lengthen(graph, node);
        }
    });
    refresh_conditionals(graph);
}

}  // namespace cgc::passes
