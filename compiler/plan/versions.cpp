#include "compiler/plan/versions.hpp"

#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/plan/cost.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

/// Whether every element writes all of its own bytes, from a constant offset.
bool fills_elements(const Graph& graph, const Touch& touch) {
    return touch.is_universal && touch.access->writes && touch.per_element->stride == touch.per_element->size &&
           graph.exprs.as_integer(touch.per_element->base) == 0;
}

bool can_be_split(const Graph& graph, const Buffer& buffer) {
    if (buffer.escapes || buffer.read_only) return false;
    if (buffer.kind != BufferKind::argument)
        return buffer.kind == BufferKind::temporary || buffer.kind == BufferKind::state;
    // A version has room for the largest size, which may be far more than the caller ever passes.
    const Parameter& parameter = graph.parameters[buffer.index];
    return !parameter.declaration.host && std::ranges::all_of(parameter.extents, [&](Expr extent) {
        return graph.exprs.as_integer(extent).has_value();
    });
}

/// All the bytes of a buffer whose values matter: those that the graph touches, or for a temporary, that it writes.
struct Extent {
    Effect hull{0, UINT64_MAX, 0, true};
    /// If they are all within the same elements, whose count may be known only at launch: the count and the stride.
    std::optional<std::pair<Expr, Wide>> elements;
};

Extent extent_of(const Graph& graph, BufferId id, const std::vector<const Node*>& users) {
    Extent extent;
    extent.hull.buffer = id;
    bool is_regular = true;
    const bool reads_matter = graph.buffers[id].kind != BufferKind::temporary;
    for (const Node* user : users) {
        for (const Effect& effect : user->effects) {
            if (effect.buffer != id || !(effect.writes || reads_matter)) continue;
            extent.hull.begin = std::min(extent.hull.begin, effect.begin);
            extent.hull.end = std::max(extent.hull.end, effect.end);
            is_regular &= domain_of(*user) != nullptr && !footprint_of(*user).loses_track();
        }
        for (size_t i = 0; is_regular && domain_of(*user) && i < footprint_of(*user).touches.size(); ++i) {
            const Touch& touch = footprint_of(*user).touches[i];
            if (touch.buffer != id || !(touch.access->writes || reads_matter)) continue;
            const std::optional<Region>& region = touch.per_element;
            const std::pair own(domain_of(*user)->count, region ? region->stride : 0);
            is_regular = region && graph.exprs.as_integer(region->base) == 0 &&
                         graph.exprs.known(own.first) != Known::device &&
                         Interval{0, region->stride - region->size}.contains(region->offset) &&
                         extent.elements.value_or(own) == own;
            extent.elements = own;
        }
    }
    if (!is_regular) extent.elements.reset();
    return extent;
}

bool uses(const Node& node, BufferId id) { return std::ranges::count(node.effects, id, &Effect::buffer) != 0; }

/// Whether nothing that the buffer held before a node matters any more.
bool overwrites(Graph& graph, const Node& node, const Extent& extent) {
    const BufferId id = extent.hull.buffer;
    if (const auto* sequence = std::get_if<Sequence>(&node.work); sequence && !sequence->is_resident) {
        const auto first =
            std::ranges::find_if(sequence->steps.nodes, [&](const Node& step) { return uses(step, id); });
        // A write to registers that aren't stored isn't one.
        const auto is_dropped = [&](const Storage& storage) {
            return storage.buffer == id && (storage.loads || !storage.stores);
        };
        return first != sequence->steps.nodes.end() && std::ranges::none_of(sequence->storage, is_dropped) &&
               overwrites(graph, *first, extent);
    }
    const auto reads = [&](const Effect& effect) { return effect.buffer == id && !effect.writes; };
    if (!domain_of(node) || std::ranges::any_of(node.effects, reads)) return false;
    std::vector<Effect> writes = certain_writes(graph, node);
    normalise(writes);
    return covers(writes, extent.hull) || std::ranges::any_of(footprint_of(node).touches, [&](const Touch& touch) {
               return touch.buffer == id && fills_elements(graph, touch) && touch.per_element->offset.low == 0 &&
                      extent.elements == std::pair(domain_of(node)->count, touch.per_element->stride);
           });
}

/// Whether the node reaches the buffer only through arguments that plainly point into it.
bool can_be_redirected(Graph& graph, const Pointers& pointers, const Node& node, BufferId id, bool to_registers) {
    if (!has_own_blocks(node) && !thread_sequence(node)) return false;
    return all_launches(node, [&](const Launch& launch) {
        for (const Argument& argument : launch.arguments) {
            for (const Argument::Field& field : argument.fields) {
                if (!graph.exprs.split(field.value) && pointers.addresses_in(field.value).buffers.contains(id))
                    return false;
            }
        }
        return std::ranges::all_of(launch.footprint->touches, [&](const Touch& touch) {
            if (touch.buffer != id) return touch.buffer.has_value();
            // A gather shares no kernel with its version's writer, and only its index's type says how far it goes.
            const bool is_gather = !touch.access->writes && touch.stray_bytes >= INT32_MAX;
            // Only the caller's own memory is known to have room for reads that stray and are dropped.
            const bool has_room = graph.buffers[id].kind == BufferKind::temporary || touch.stray_bytes == 0;
            return touch.is_only_target && (is_gather || (has_room && (touch.is_redirectable || !to_registers)));
        });
    });
}

std::shared_ptr<const Footprint> redirected(const Footprint& original, BufferId from, BufferId to) {
    auto footprint = std::make_shared<Footprint>(original);
    for (Touch& touch : footprint->touches) {
        if (touch.buffer == from) touch.buffer = to;
    }
    if (original.without_gaps) footprint->without_gaps = redirected(*original.without_gaps, from, to);
    return footprint;
}

void redirect(Graph& graph, Node& node, BufferId from, BufferId to) {
    for_each_within(node, [&](Node& inner) {
        for (Effect& effect : inner.effects) effect.buffer = effect.buffer == from ? to : effect.buffer;
        normalise(inner.effects);
        if (auto* sequence = std::get_if<Sequence>(&inner.work)) {
            for (Storage& storage : sequence->storage) storage.buffer = storage.buffer == from ? to : storage.buffer;
        }
        for_each_operand(inner, [&](Expr& operand) {
            if (const std::optional<BufferOffset> place = graph.exprs.split(operand); place && place->buffer == from)
                operand = graph.exprs.offset(graph.exprs.address(to), place->offset);
        });
        if (auto* launch = std::get_if<Launch>(&inner.work))
            launch->footprint = redirected(*launch->footprint, from, to);
    });
}

/// Visits a node and those inside it, but for the bodies of a branch or a loop, which are lists of their own.
template <class NodeType, class Visit>
void for_each_part(NodeType& node, Visit&& visit) {
    if (std::holds_alternative<Conditional>(node.work)) return visit(node);
    for_each_within(node, visit);
}

/// Visits each buffer that a node's parts use, in memory or not, and the position that the part had.
template <class Visit>
void for_each_mention(const Node& node, Visit&& visit) {
    for_each_part(node, [&](const Node& part) {
        if (std::holds_alternative<Sequence>(part.work) || std::holds_alternative<Recomputation>(part.work)) return;
        for (const Effect& effect : part.effects) visit(effect.buffer, part.position);
        if (!std::holds_alternative<Launch>(part.work)) return;
        for (const Touch& touch : footprint_of(part).touches) {
            if (touch.buffer) visit(*touch.buffer, part.position);
        }
    });
}

/// For each buffer, the positions of the nodes that mention it.
std::map<BufferId, std::vector<uint32_t>> find_mentions(const Body& body) {
    std::map<BufferId, std::vector<uint32_t>> all;
    for (uint32_t node = 0; node < body.nodes.size(); ++node) {
        for_each_mention(body.nodes[node], [&](BufferId buffer, uint32_t) {
            std::vector<uint32_t>& own = all[buffer];
            if (own.empty() || own.back() != node) own.push_back(node);
        });
    }
    return all;
}

}  // namespace

std::vector<Effect> certain_writes(Graph& graph, const Node& node) {
    std::vector<Effect> writes;
    ExprPool& exprs = graph.exprs;
    const auto add = [&](BufferId buffer, std::optional<int64_t> begin, Wide bytes) {
        if (begin >= 0 && bytes > 0 && *begin + bytes <= graph.buffers[buffer].bytes)
            writes.push_back({buffer, static_cast<uint64_t>(*begin), static_cast<uint64_t>(*begin + bytes), true});
    };
    const auto add_at = [&](Expr pointer, Wide bytes) {
        if (const std::optional<BufferOffset> place = exprs.split(pointer))
            add(place->buffer, exprs.as_integer(place->offset), bytes);
    };
    if (const auto* copy = std::get_if<Copy>(&node.work)) add_at(copy->destination, exprs.range(copy->bytes).low);
    if (const auto* fill = std::get_if<Fill>(&node.work))
        add_at(fill->destination, Wide{fill->count} * format::size_of(exprs.type(fill->value)));
    if (!domain_of(node) || has_reductions(node)) return writes;
    for (const Touch& touch : footprint_of(node).touches) {
        if (!fills_elements(graph, touch)) continue;
        add(*touch.buffer, static_cast<int64_t>(touch.per_element->offset.low),
            exprs.range(domain_of(node)->count).low * touch.per_element->size);
    }
    return writes;
}

std::vector<Effect> effects_for_ordering(const Graph& graph, const Node& node) {
    std::vector<Effect> effects = node.effects;
    for (Effect& effect : effects)
        effect.buffer = graph.buffers[effect.buffer].takes_turns_with.value_or(effect.buffer);
    return effects;
}

Versions::Versions(Graph& graph, Aim aim) : graph_(graph) {
    if (graph.settings.level < 2) return;
    for_each_node(graph.body, [&](const Node& node) {
        if (std::holds_alternative<Tiling>(node.work))
            for_each_mention(node, [&](BufferId buffer, uint32_t) { tiled_.insert(buffer); });
        bool is_leaf = true;
        for_each_list(node, [&](const auto&) { is_leaf = false; });
        for (size_t i = 0; is_leaf && i < node.effects.size(); ++i) users_[node.effects[i].buffer].push_back(&node);
    });
    const Pointers pointers(graph);
    for_each_body(graph.body, [&](Body& body) { split(body, pointers, aim); });
    refresh_conditionals(graph);
}

void Versions::split(Body& body, const Pointers& pointers, Aim aim) {
    for (uint32_t node = 0; node < body.nodes.size(); ++node)
        for_each_part(body.nodes[node], [&](Node& part) { part.position = node; });
    for (const auto& [id, nodes] : find_mentions(body)) {
        if (nodes.size() < 2 || tiled_.contains(id) || !can_be_split(graph_, graph_.buffers[id])) continue;
        const Extent extent = extent_of(graph_, id, users_[id]);
        Family family{id};
        for (const uint32_t node : nodes) {
            if (overwrites(graph_, body.nodes[node], extent)) family.starts.push_back(node);
        }
        const bool is_large = graph_.buffers[id].bytes * family.starts.size() > usable_cache_bytes(graph_);
        for (size_t i = 1; i < family.starts.size(); ++i) {
            const std::span own(std::ranges::lower_bound(nodes, family.starts[i - 1]),
                                std::ranges::lower_bound(nodes, family.starts[i]));
            // Several large versions that one kernel leaves in memory couldn't be joined again.
            if (!std::ranges::all_of(own, [&](uint32_t node) {
                    return can_be_redirected(graph_, pointers, body.nodes[node], id, is_large && aim == Aim::registers);
                }))
                continue;
            Buffer version = graph_.buffers[id];
            version.kind = BufferKind::temporary;
            version.home = body.id;
            version.version_of = version.version_of.value_or(id);
            version.takes_turns_with = is_large ? std::optional(id) : std::nullopt;
            family.versions.push_back(graph_.buffers.size());
            graph_.buffers.push_back(std::move(version));
            ++graph_.statistics["versions tried"];
            for (const uint32_t node : own) redirect(graph_, body.nodes[node], id, family.versions.back());
        }
        if (!family.versions.empty()) families_[body.id].push_back(std::move(family));
    }
}

void Versions::rejoin() {
    for_each_body(graph_.body, [&](Body& body) {
        for (Node& node : body.nodes) {
            if (std::holds_alternative<Conditional>(node.work)) refresh_conditional(graph_, node);
        }
        if (families_.contains(body.id)) rejoin(body, families_[body.id]);
    });
}

void Versions::rejoin(Body& body, const std::vector<Family>& families) {
    History history;
    Ancestry ancestry;
    for (uint32_t node = 0; node < body.nodes.size(); ++node) ancestry.add(history.add(node, body.nodes[node].effects));
    std::map<BufferId, std::vector<uint32_t>> nodes_of = find_mentions(body);
    const int64_t end = std::ssize(body.nodes);

    for (const Family& family : families) {
        // For each value that a buffer holds in turn, its first node by its last.
        using Stays = std::map<int64_t, int64_t>;
        std::vector<std::pair<BufferId, Stays>> places{{family.buffer, {}}};
        std::map<size_t, Interval> stayed;
        for (const uint32_t node : nodes_of[family.buffer]) {
            for_each_mention(body.nodes[node], [&](BufferId buffer, uint32_t position) {
                if (buffer != family.buffer) return;
                const size_t turn = std::ranges::upper_bound(family.starts, position) - family.starts.begin();
                // What it held at the start, and what it holds at the end, live beyond the list.
                const Interval span{turn == 0 ? -1 : int64_t{node}, turn == family.starts.size() ? end : node};
                stayed[turn] = stayed.try_emplace(turn, span).first->second.hull(span);
            });
        }
        for (const auto& [turn, span] : stayed)
            places[0].second.try_emplace(static_cast<int64_t>(span.high), static_cast<int64_t>(span.low));

        for (const BufferId version : family.versions) {
            const bool is_large = std::exchange(graph_.buffers[version].takes_turns_with, std::nullopt).has_value();
            const std::vector<uint32_t>& nodes = nodes_of[version];
            if (std::ranges::none_of(nodes, [&](uint32_t node) { return uses(body.nodes[node], version); })) {
                ++graph_.statistics["versions that need no memory"];
                continue;
            }
            const auto has_room = [&](const std::pair<BufferId, Stays>& place) {
                const auto next = place.second.lower_bound(nodes.front());
                if (next != place.second.end() && next->second <= nodes.back()) return false;
                // Sharing a place orders the two, which costs nothing if they are in order anyway.
                return is_large ||
                       ((next == place.second.end() || ancestry.precedes(nodes.back(), next->second)) &&
                        (next == place.second.begin() || ancestry.precedes(std::prev(next)->first, nodes.front())));
            };
            // Only the latest places are tried, so that the time stays linear.
            if (places.size() > 4) places.erase(places.begin() + 1);
            auto place = std::ranges::find_if(places, has_room);
            if (place == places.end()) {
                place = places.insert(place, {version, {}});
                ++graph_.statistics["versions with memory of their own"];
            } else {
                for (const uint32_t node : nodes) redirect(graph_, body.nodes[node], version, place->first);
                graph_.buffers[version].bytes = 0;
            }
            place->second[nodes.back()] = nodes.front();
        }
    }
}

}  // namespace cgc::plan
