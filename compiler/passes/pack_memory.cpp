#include "compiler/ir/walk.hpp"
#include "compiler/passes/lifetimes.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

constexpr size_t bins_considered = 128;

/// Buffers that take turns in one place.
struct Bin {
    std::vector<BufferId> buffers;
    uint64_t bytes = 0;
};

uint64_t aligned(uint64_t offset, uint64_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

void share(Graph& graph, const Body& body, std::vector<Bin>& bins) {
    const Ancestry ancestry(body.nodes);
    const std::vector<Lifetime> lifetimes = find_lifetimes(graph, body, ancestry);
    std::multimap<uint32_t, std::pair<size_t, const Lifetime*>> by_last_use;
    for (const Lifetime& lifetime : lifetimes) {
        const uint64_t bytes = graph.buffers[lifetime.buffer].bytes;
        // The least growth, then the least waste.
        const auto misfit = [&](const Bin& bin) { return std::pair(bytes - std::min(bytes, bin.bytes), bin.bytes); };
        auto best = by_last_use.end(), candidate = by_last_use.lower_bound(lifetime.first.front());
        for (size_t i = 0; i < bins_considered && candidate != by_last_use.begin(); ++i) {
            const auto [bin, occupant] = (--candidate)->second;
            const bool is_better = best == by_last_use.end() || misfit(bins[bin]) < misfit(bins[best->second.first]);
            if (is_better && ends_before(*occupant, lifetime, ancestry)) best = candidate;
        }
        size_t bin = bins.size();
        if (best == by_last_use.end()) {
            bins.emplace_back();
        } else {
            bin = best->second.first;
            by_last_use.erase(best);
            ++graph.statistics["temporaries that share memory"];
        }
        bins[bin].buffers.push_back(lifetime.buffer);
        bins[bin].bytes = std::max(bins[bin].bytes, bytes);
        by_last_use.emplace(lifetime.last.back(), std::pair(bin, &lifetime));
    }
}

}  // namespace

void pack_memory(Graph& graph) {
    std::vector<Bin> bins;
    if (graph.settings.level > 0) for_each_body(graph.body, [&](const Body& body) { share(graph, body, bins); });

    std::vector<bool> needs_own_place(graph.buffers.size(), graph.settings.level == 0);
    for (const Node& node : graph.body.nodes) {
        for (const Effect& effect : node.effects) needs_own_place[effect.buffer] = true;
    }
    for (const Bin& bin : bins) {
        for (const BufferId buffer : bin.buffers) needs_own_place[buffer] = false;
    }
    for (BufferId id = 0; id < graph.buffers.size(); ++id) {
        if (arena_of(graph.buffers[id]) && (needs_own_place[id] || graph.buffers[id].escapes))
            bins.push_back({{id}, graph.buffers[id].bytes});
    }

    std::ranges::sort(bins, {}, [&](const Bin& bin) {
        return std::tuple(graph.buffers[bin.buffers.front()].kind == BufferKind::slot, ~bin.bytes, bin.buffers.front());
    });
    std::map<BufferKind, uint64_t> ends{{BufferKind::temporary, graph.stray_bytes},
                                        {BufferKind::state, graph.stray_bytes}};
    std::vector<std::pair<uint64_t, uint64_t>> gaps;
    for (const Bin& bin : bins) {
        const Buffer& first = graph.buffers[bin.buffers.front()];
        uint64_t alignment = first.kind == BufferKind::slot ? 16 : array_alignment;
        for (const BufferId buffer : bin.buffers)
            alignment = std::max<uint64_t>(alignment, graph.buffers[buffer].alignment);
        uint64_t& end = ends[*arena_of(first)];
        // Slots go into the padding between arrays first, so that a few more of them cost no memory.
        while (first.kind == BufferKind::slot && !gaps.empty() &&
               aligned(gaps.back().first, alignment) + bin.bytes > gaps.back().second)
            gaps.pop_back();
        uint64_t& next = first.kind == BufferKind::slot && !gaps.empty() ? gaps.back().first : end;
        const uint64_t offset = aligned(next, alignment);
        if (first.kind == BufferKind::temporary && offset > end) gaps.emplace_back(end, offset);
        for (const BufferId buffer : bin.buffers) graph.buffers[buffer].offset = offset;
        next = offset + bin.bytes;
    }
}

}  // namespace cgc::passes
