// Which nodes of one list must come before which, in time and memory that grow with the list.
#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "compiler/ir/graph.hpp"

namespace cgc::ir {

/// Adds to a node's effects those of the nodes directly inside it.
void add_inner_effects(Node& node);

/// Brings the effects of branches and loops up to date with their bodies'.
void refresh_conditionals(Graph& graph);
void refresh_conditional(const Graph& graph, Node& node);

/// The kind of the arena that a buffer lives in, if the graph owns its memory.
std::optional<BufferKind> arena_of(const Buffer& buffer);

/// What the address of a buffer, or of the one that it may turn back into, is a multiple of.
uint32_t start_alignment(const Graph& graph, BufferId buffer);

/// Remembers, for every byte, its last writer and its readers since. Of a buffer's patches with stripes it remembers a
/// limited number, and takes any more to be their whole ranges.
class History {
public:
    /// Adds the next node. Gives, in order, earlier nodes that it conflicts with: enough that all others follow.
    std::vector<uint32_t> add(uint32_t node, std::span<const Effect> effects);

private:
    struct Run {
        std::optional<uint32_t> writer;
        std::vector<uint32_t> readers;
    };
    /// Each run of bytes lasts until the next one's key.
    using Runs = std::map<uint64_t, Run>;

    struct StripedUse {
        Patch patch;
        uint32_t node = 0;
        bool writes = false;
    };
    struct Uses {
        Runs runs{{0, {}}};
        std::vector<StripedUse> striped;
    };

    static void add_range(Runs& runs, uint32_t node, const Patch& range, bool writes, std::vector<uint32_t>& earlier);
    static bool look_up(const Runs& runs, const Patch& patch, bool writes, std::vector<uint32_t>& earlier);
    static void add_patch(Uses& uses, uint32_t node, const Patch& patch, bool writes, std::vector<uint32_t>& earlier);

    std::unordered_map<BufferId, Uses> buffers_;
};

/// Paths through a list's edges. Far back in a wide graph it may not know of one, which is always safe.
class Ancestry {
public:
    Ancestry() = default;
    explicit Ancestry(const std::vector<Node>& nodes);

    /// Adds the next node, and gives those of `parents` (sorted) that no other leads to.
    std::vector<uint32_t> add(const std::vector<uint32_t>& parents);
    bool precedes(uint32_t earlier, uint32_t later) const;

private:
    /// Words of bits: ones below `full_words`, then unknown, then `words` from `first_word`.
    struct Ancestors {
        uint32_t full_words = 0;
        uint32_t first_word = 0;
        std::vector<uint64_t> words;
        std::vector<uint32_t> parents;

        bool has(uint32_t node) const;
    };
    std::vector<Ancestors> nodes_;
};

}  // namespace cgc::ir
