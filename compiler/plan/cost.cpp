#include "compiler/plan/cost.hpp"

#include <cmath>

#include "compiler/ir/walk.hpp"

namespace cgc::plan {

using namespace ir;

int64_t shared_bytes_a_thread(const Graph& graph) {
    // CUDA keeps a kilobyte for each block.
    const format::GpuDescription& gpu = graph.settings.gpu;
    return (gpu.shared_bytes_per_multiprocessor - 1024 * gpu.blocks_per_multiprocessor) /
           gpu.threads_per_multiprocessor;
}

int64_t occupancy(const Graph& graph, uint32_t registers) {
    // They are handed out eight at a time, to warps in each of four quarters.
    const int64_t allocated = std::clamp<int64_t>((registers + 7) / 8 * 8, 8, 256);
    const format::GpuDescription& gpu = graph.settings.gpu;
    return std::max<int64_t>(
        128, std::min(gpu.threads_per_multiprocessor, gpu.registers_per_multiprocessor / allocated / 128 * 128));
}

uint32_t registers_needed(const Graph& graph, const Node& node) {
    if (const auto* launch = std::get_if<Launch>(&node.work)) return graph.kernels[launch->kernel].registers;
    uint32_t most = 0;
    for_each_list(node, [&](const std::vector<Node>& nodes) {
        for (const Node& inner : nodes) most = std::max(most, registers_needed(graph, inner));
    });
    const Sequence* sequence = thread_sequence(node);
    // A share leaves it to ptxas how many loads to keep in flight, within its host's registers.
    if (!sequence || sequence->elements.share != 0) return most;
    return most + bytes_in_flight(*sequence) * (sequence->elements.width * sequence->elements.rounds - 1) / 4;
}

bool needs_spreading(const Graph& graph, const Node& node) {
    const auto is_quick = [](const Launch& launch) {
        return std::ranges::all_of(launch.footprint->trips, [](Wide most) { return most <= 64; });
    };
    return graph.exprs.range(element_count(node)).high < full_wave(graph) && !all_launches(node, is_quick);
}

uint32_t bytes_in_flight(const Sequence& sequence) {
    uint32_t bytes = 0;
    for (const Storage& storage : sequence.storage) bytes += storage.is_private() ? 0 : storage.bytes;
    return bytes;
}

bool is_cached(const Graph& graph, const Buffer& buffer) {
    if (buffer.kind == BufferKind::argument) return !graph.parameters[buffer.index].declaration.host;
    return buffer.kind == BufferKind::slot || buffer.kind == BufferKind::temporary || buffer.kind == BufferKind::state;
}

uint64_t bytes_moved(const Graph& graph, const Node& node) {
    uint64_t bytes = 0;
    for (const Effect& effect : node.effects) {
        if (graph.buffers[effect.buffer].kind != BufferKind::token) bytes += effect.end - effect.begin;
    }
    return bytes;
}

std::map<BufferId, uint64_t> bytes_in_common(const Graph& graph, const Node& a, const Node& b) {
    std::map<BufferId, uint64_t> common;
    for (const Effect& first : a.effects) {
        if (graph.buffers[first.buffer].kind == BufferKind::token) continue;
        for (const Effect& second : b.effects) {
            const uint64_t begin = std::max(first.begin, second.begin), end = std::min(first.end, second.end);
            if (first.buffer == second.buffer && begin < end)
                common[first.buffer] = std::max(common[first.buffer], end - begin);
        }
    }
    return common;
}

Wide parallelism(Graph& graph, const Node& step) {
    if (const Sequence* sequence = thread_sequence(step))
        return ceil_div(graph.exprs.range(sequence->elements.count).high, sequence->elements.width);
    if (const Domain* domain = domain_of(step)) return graph.exprs.range(domain->count).high;
    if (const auto* fill = std::get_if<Fill>(&step.work)) return fill->count;
    return threads_started(graph, step);
}

double time_as_node(const Graph& graph, const Node& node) {
    const auto* conditional = std::get_if<Conditional>(&node.work);
    if (!conditional) return graph.settings.gpu.latency.node + time_to_move(graph, bytes_moved(graph, node));
    double total = graph.settings.gpu.latency.conditional;
    for (const Body& body : conditional->bodies) {
        for (const Node& inner : body.nodes) total += time_as_node(graph, inner);
    }
    return total;
}

double time_as_step(Graph& graph, const Node& step, const Sequence& resident) {
    if (const auto* conditional = std::get_if<Conditional>(&step.work)) {
        double total = 0;
        for (const Body& body : conditional->bodies) {
            for (const Node& inner : body.nodes) total += time_as_step(graph, inner, resident);
        }
        return total;
    }
    const format::GpuDescription& gpu = graph.settings.gpu;
    const auto blocks = static_cast<double>(graph.exprs.range(resident.shape.grid[0]).high);
    const double barrier = resident.scope == Scope::block ? gpu.latency.block_barrier
                           : resident.scope == Scope::cluster
                               ? gpu.latency.cluster_barrier
                               : gpu.latency.grid_barrier + gpu.latency.grid_barrier_per_block * blocks;
    if (std::holds_alternative<Assign>(step.work)) return barrier / 2;

    double instructions = 0, serial_rounds = 0;
    bool has_loops = false;
    for_each_launch(step, [&](const Launch& launch) {
        instructions += graph.kernels[launch.kernel].summary->instructions;
        has_loops |= launch.footprint->has_long_loops();
    });
    // A block runs its shares one after another.
    for_each_within(step, [&](const Node& inner) {
        const Sequence* sequence = thread_sequence(inner);
        if (!sequence) return;
        const Wide share = std::min<Wide>(sequence->elements.share, graph.exprs.range(sequence->elements.count).high);
        serial_rounds += std::ceil(static_cast<double>(share) / resident.shape.threads());
    });
    const auto threads = static_cast<double>(parallelism(graph, step));
    const double part_of_gpu = std::min(1.0, blocks / static_cast<double>(gpu.multiprocessors));
    // Nothing says how long a loop takes, so a step with one must keep its share of the GPU.
    if (has_loops && part_of_gpu < std::min(1.0, threads / static_cast<double>(enough_threads(graph)))) return INFINITY;
    const double rounds = std::ceil(threads / (blocks * resident.shape.threads())) * std::max(1.0, serial_rounds);
    // Nor may threads take turns that would all have run at once.
    if (has_loops && rounds > 1 && threads <= static_cast<double>(enough_threads(graph))) return INFINITY;
    // Half of a round's latency hides behind other warps' work.
    const double latency = rounds * gpu.latency.round / 2;
    const double arithmetic = threads * instructions / (gpu.instructions_per_microsecond * part_of_gpu);
    // A third of the multiprocessors can use all the bandwidth.
    const double traffic = time_to_move(graph, bytes_moved(graph, step)) / std::min(1.0, 3 * part_of_gpu);
    // One block finds its data in its own cache, so there only the first round waits.
    return barrier + (resident.scope == Scope::block ? gpu.latency.round / 2 : latency) +
           std::max({latency, arithmetic, traffic});
}

double time_apart(const Graph& graph, const Node& earlier, const Node& later) {
    double time = graph.settings.gpu.latency.node;
    for (const auto& [buffer, bytes] : bytes_in_common(graph, earlier, later)) time += time_to_move(graph, bytes);
    return time;
}

double time_for_uneven_counts(const Graph& graph, const Node& a, const Node& b) {
    const ExprPool& exprs = graph.exprs;
    const Expr first = domain_of(a)->count, second = domain_of(b)->count;
    if (first == second) return 0;
    Interval x = exprs.range(first), y = exprs.range(second);
    // Counts that are made from the same sizes grow together.
    if (exprs.find(first, Op::parameter) == exprs.find(second, Op::parameter) && !exprs.has(first, Op::load) &&
        !exprs.has(second, Op::load)) {
        x.low = x.high;
        y.low = y.high;
    }
    const auto uneven = static_cast<double>(std::max(x.high - y.low, y.high - x.low));
    const auto most = static_cast<double>(std::max<Wide>({x.high, y.high, 1}));
    // They take about twice as long; and those without work still take their turns to start.
    return uneven / most * time_to_move(graph, bytes_moved(graph, x.high > y.high ? a : b)) +
           uneven / 256 * graph.settings.gpu.latency.block_start;
}

}  // namespace cgc::plan
