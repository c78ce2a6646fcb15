#include "compiler/ir/order.hpp"

#include <utility>

#include "compiler/ir/walk.hpp"

namespace cgc::ir {
namespace {

constexpr uint32_t words_remembered = 256;
/// Each use of a buffer is compared with all of these.
constexpr size_t most_striped_uses = 64;
/// A write with stripes clears none of the runs and readers under it, so the next would visit them all again.
constexpr size_t most_visits = 256;

}  // namespace

void add_inner_effects(Node& node) {
    for_each_list(node, [&](const std::vector<Node>& nodes) {
        for (const Node& inner : nodes)
            node.effects.insert(node.effects.end(), inner.effects.begin(), inner.effects.end());
    });
    normalise(node.effects);
}

void refresh_conditional(const Graph& graph, Node& node) {
    // Its own effects are all on tokens.
    std::erase_if(node.effects,
                  [&](const Effect& effect) { return graph.buffers[effect.buffer].kind != BufferKind::token; });
    add_inner_effects(node);
}

void refresh_conditionals(Graph& graph) {
    for_each_node(graph.body, [&](Node& node) {
        if (std::holds_alternative<Conditional>(node.work)) refresh_conditional(graph, node);
    });
}

std::optional<BufferKind> arena_of(const Buffer& buffer) {
    switch (buffer.kind) {
        case BufferKind::slot: return BufferKind::temporary;
        case BufferKind::temporary:
        case BufferKind::state:
        case BufferKind::host_temporary: return buffer.kind;
        default: return std::nullopt;
    }
}

void History::add_range(Runs& runs, uint32_t node, const Patch& range, bool writes, std::vector<uint32_t>& earlier) {
    const auto cut = [&](uint64_t byte) {
        const auto containing = std::prev(runs.upper_bound(byte));
        return runs.try_emplace(byte, containing->second).first;
    };
    const auto first = cut(range.begin), last = cut(range.end);
    // A read of very many nodes' results stands in for them from then on, or each such read would visit them all.
    const auto is_written = [](const Runs::value_type& run) { return run.second.writer.has_value(); };
    writes = writes || std::cmp_greater(std::count_if(first, last, is_written), most_visits);
    for (auto run = first; run != last; ++run) {
        auto& [writer, readers] = run->second;
        if (writer) earlier.push_back(*writer);
        if (writes)
            earlier.insert(earlier.end(), readers.begin(), readers.end());
        else
            readers.push_back(node);
    }
    if (writes) {
        first->second = {node};
        runs.erase(std::next(first), last);
    }
}

/// Finds the runs' nodes that conflict with a patch. False if they are too many.
bool History::look_up(const Runs& runs, const Patch& patch, bool writes, std::vector<uint32_t>& earlier) {
    size_t visits = 0;
    for (auto run = std::prev(runs.upper_bound(patch.begin)); run != runs.end() && run->first < patch.end; ++run) {
        const auto& [writer, readers] = run->second;
        visits += 1 + (writes ? readers.size() : 0);
        if (visits > most_visits) return false;
        const auto next = std::next(run);
        if (!may_meet(patch, {run->first, next == runs.end() ? UINT64_MAX : next->first})) continue;
        if (writer) earlier.push_back(*writer);
        if (writes) earlier.insert(earlier.end(), readers.begin(), readers.end());
    }
    return true;
}

void History::add_patch(Uses& uses, uint32_t node, const Patch& patch, bool writes, std::vector<uint32_t>& earlier) {
    if (patch.begin >= patch.end) return;
    std::erase_if(uses.striped, [&](const StripedUse& use) {
        const bool is_overwritten = writes && includes(patch, use.patch);
        if (is_overwritten || ((writes || use.writes) && may_meet(patch, use.patch))) earlier.push_back(use.node);
        return is_overwritten;
    });
    if (patch.stripes.empty())
        add_range(uses.runs, node, patch, writes, earlier);
    else if (uses.striped.size() < most_striped_uses && look_up(uses.runs, patch, writes, earlier))
        uses.striped.push_back({patch, node, writes});
    else
        add_patch(uses, node, {patch.begin, patch.end}, writes, earlier);
}

std::vector<uint32_t> History::add(uint32_t node, std::span<const Effect> effects) {
    std::vector<uint32_t> earlier;
    for (const Effect& effect : effects) {
        Uses& uses = buffers_[effect.buffer];
        if (effect.patches.empty()) add_patch(uses, node, {effect.begin, effect.end}, effect.writes, earlier);
        for (const Patch& patch : effect.patches) add_patch(uses, node, patch, effect.writes, earlier);
    }
    std::erase(earlier, node);
    std::ranges::sort(earlier);
    earlier.erase(std::unique(earlier.begin(), earlier.end()), earlier.end());
    return earlier;
}

bool Ancestry::Ancestors::has(uint32_t node) const {
    const uint32_t word = node / 64;
    if (word < full_words) return true;
    return word >= first_word && word - first_word < words.size() && (words[word - first_word] >> node % 64 & 1) != 0;
}

Ancestry::Ancestry(const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
        std::vector<uint32_t> parents;
        parents.reserve(node.dependencies.size());
        for (const format::Dependency& dependency : node.dependencies) parents.push_back(dependency.node);
        add(parents);
    }
}

std::vector<uint32_t> Ancestry::add(const std::vector<uint32_t>& parents) {
    Ancestors own;
    if (!parents.empty()) {
        const uint32_t end_word = parents.back() / 64 + 1;
        own.first_word = end_word - std::min(end_word, words_remembered);
        own.words.resize(end_word - own.first_word);
    }
    for (auto parent = parents.rbegin(); parent != parents.rend(); ++parent) {
        if (own.has(*parent)) continue;
        own.parents.insert(own.parents.begin(), *parent);
        const Ancestors& inherited = nodes_[*parent];
        own.full_words = std::max(own.full_words, inherited.full_words);
        for (uint32_t word = std::max(own.first_word, inherited.first_word);
             word < inherited.first_word + inherited.words.size(); ++word) {
            own.words[word - own.first_word] |= inherited.words[word - inherited.first_word];
        }
        if (*parent / 64 >= own.first_word) own.words[*parent / 64 - own.first_word] |= uint64_t{1} << *parent % 64;
    }
    // A chain's ancestors are everything before it, which then takes no room.
    size_t dropped = 0;
    while (dropped < own.words.size() && (own.first_word < own.full_words || own.words[dropped] == 0 ||
                                          (own.first_word == own.full_words && own.words[dropped] == UINT64_MAX))) {
        if (own.first_word == own.full_words && own.words[dropped] == UINT64_MAX) ++own.full_words;
        ++own.first_word;
        ++dropped;
    }
    own.words = std::vector(own.words.begin() + dropped, own.words.end());
    return nodes_.emplace_back(std::move(own)).parents;
}

bool Ancestry::precedes(uint32_t earlier, uint32_t later) const {
    return nodes_[later].has(earlier) || std::ranges::binary_search(nodes_[later].parents, earlier);
}

uint32_t start_alignment(const Graph& graph, BufferId id) {
    const Buffer& buffer = graph.buffers[graph.buffers[id].version_of.value_or(id)];
    if (arena_of(buffer)) return 16;
    const bool is_array = buffer.kind == BufferKind::argument && !graph.parameters[buffer.index].extents.empty();
    return std::max(is_array ? graph.settings.alignment : 1, buffer.alignment);
}

}  // namespace cgc::ir
