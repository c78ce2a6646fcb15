#include <bit>
#include <set>
#include <unordered_map>

#include "compiler/analysis/regions.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/plan/search.hpp"
#include "compiler/plan/storage.hpp"

namespace cgc::plan {
namespace {

using namespace ir;

/// For one element of one array. Masks have a bit for each.
constexpr uint32_t most_bytes = 64;

uint64_t byte_mask(int64_t first, uint32_t count) {
    return (count >= most_bytes ? UINT64_MAX : (uint64_t{1} << count) - 1) << first;
}

struct Candidate {
    Storage storage;
    bool is_read_first = false;  ///< Some read may see what was there before this kernel.
    bool is_written = false;
    bool is_all_written = false;
    bool is_all_touched = false;
};

template <class Visit>
void for_each_touch(const Sequence& sequence, Visit&& visit) {
    for (const Node& step : sequence.steps.nodes) {
        for (const Touch& touch : footprint_of(step).touches) visit(std::get<Launch>(step.work), touch);
    }
}

/// Empty if a touch that can't be redirected may reach the same bytes.
std::optional<Candidate> describe(const Graph& graph, const Sequence& sequence, const Storage& storage) {
    std::vector<const Touch*> inside, outside;
    for_each_touch(sequence, [&](const Launch& launch, const Touch& touch) {
        (is_held(graph, launch, touch, storage) ? inside : outside).push_back(&touch);
    });
    for (const Touch* mine : inside) {
        if (std::ranges::any_of(outside, [&](const Touch* other) { return analysis::conflict(*mine, *other); }))
            return std::nullopt;
    }
    Candidate candidate{storage};
    uint64_t touched = 0, written = 0;
    std::vector<std::pair<Expr, uint64_t>> defined;  // By earlier steps, with their counts.
    for (const Node& step : sequence.steps.nodes) {
        const Expr count = domain_of(step)->count;
        uint64_t available = 0, written_here = 0;
        for (const auto& [earlier, bytes] : defined) {
            if (earlier == count || graph.exprs.range(earlier).low >= graph.exprs.range(count).high) available |= bytes;
        }
        for (const Touch& touch : footprint_of(step).touches) {
            if (!is_held(graph, std::get<Launch>(step.work), touch, storage)) continue;
            const uint64_t bytes =
                byte_mask(static_cast<int64_t>(touch.per_element->offset.low) - storage.offset, touch.access->size);
            candidate.is_read_first |= touch.access->reads && (bytes & ~available) != 0;
            candidate.is_written |= touch.access->writes;
            if (touch.is_universal) touched |= bytes;
            if (touch.is_universal && touch.access->writes) written_here |= bytes;
        }
        defined.emplace_back(count, written_here);
        written |= written_here;
    }
    candidate.is_all_touched = touched == byte_mask(0, storage.bytes);
    candidate.is_all_written = written == byte_mask(0, storage.bytes);
    return candidate;
}

std::vector<Candidate> find_candidates(const Graph& graph, const Sequence& sequence) {
    std::set<std::tuple<BufferId, Expr, int64_t, int64_t>> starts;
    for_each_touch(sequence, [&](const Launch&, const Touch& touch) {
        if (touch.is_redirectable && touch.per_element->stride > 0 && touch.per_element->stride <= most_bytes &&
            graph.buffers[*touch.buffer].kind != BufferKind::token)
            starts.emplace(*touch.buffer, touch.per_element->base, touch.per_element->stride, site_offset(touch));
    });
    std::vector<Candidate> candidates;
    std::optional<Storage> last;
    for (const auto& [buffer, base, stride, offset] : starts) {
        if (last && last->buffer == buffer && last->base == base && last->stride == stride &&
            offset < last->offset + stride)
            continue;
        const uint32_t alignment = std::min({start_alignment(graph, buffer), graph.exprs.known_multiple(base),
                                             1U << std::countr_zero(static_cast<uint64_t>(offset) | 16)});
        last = Storage{buffer, base, offset, stride, static_cast<uint32_t>(stride), alignment};
        if (const std::optional<Candidate> candidate = describe(graph, sequence, *last))
            candidates.push_back(*candidate);
    }
    return candidates;
}

/// Whole elements move, so each must be all touched. `is_dead`: nothing reads the buffer later. `is_blank`: nothing
/// wrote it earlier.
void add_storage(Sequence& sequence, const Candidate& candidate, bool is_dead, bool is_blank) {
    Storage storage = candidate.storage;
    storage.loads = candidate.is_read_first && !(is_dead && is_blank);
    storage.stores = candidate.is_written && !is_dead;
    if ((!storage.loads || candidate.is_all_touched) && (!storage.stores || candidate.is_all_written) &&
        (is_dead || !storage.is_private()))
        sequence.storage.push_back(storage);
}

/// A private buffer doesn't escape, so only touches give it effects.
void hide_private_registers(const Graph& graph, Node& node) {
    auto& sequence = std::get<Sequence>(node.work);
    for (Node& step : sequence.steps.nodes) {
        for (const Storage& storage : sequence.storage) {
            if (!storage.is_private()) continue;
            std::erase_if(step.effects, [&](const Effect& effect) { return effect.buffer == storage.buffer; });
            for (const Touch& touch : footprint_of(step).touches) {
                const auto hides = [&](const Storage& other) {
                    return other.is_private() && is_held(graph, std::get<Launch>(step.work), touch, other);
                };
                if (touch.buffer != storage.buffer || std::ranges::any_of(sequence.storage, hides)) continue;
                if (touch.access->reads) step.effects.push_back(analysis::effect_of(touch, false));
                if (touch.access->writes) step.effects.push_back(analysis::effect_of(touch, true));
            }
        }
        normalise(step.effects);
    }
    node.effects.clear();
    add_inner_effects(node);
}

/// The buffers whose earlier contents a node may read.
std::set<BufferId> read_first(const Graph& graph, const Node& node, const std::vector<Candidate>& candidates) {
    std::set<BufferId> buffers;
    if (const Sequence* sequence = thread_sequence(node)) {
        for_each_touch(*sequence, [&](const Launch& launch, const Touch& touch) {
            const auto serves = [&](const Candidate& candidate) {
                return !candidate.is_read_first && is_held(graph, launch, touch, candidate.storage);
            };
            if (touch.buffer && touch.access->reads && std::ranges::none_of(candidates, serves))
                buffers.insert(*touch.buffer);
        });
        return buffers;
    }
    for (const Effect& effect : node.effects) {
        if (!effect.writes) buffers.insert(effect.buffer);
    }
    return buffers;
}

}  // namespace

void keep_in_registers(Graph& graph) {
    const std::vector<uint32_t> users = count_users(graph);
    std::vector<bool> is_read_anywhere(graph.buffers.size());
    std::unordered_map<const Node*, std::vector<Candidate>> candidates;
    for_each_body(graph.body, [&](const Body& body) {
        for (const Node& node : body.nodes) {
            if (const Sequence* sequence = thread_sequence(node)) candidates[&node] = find_candidates(graph, *sequence);
            if (std::holds_alternative<Conditional>(node.work)) continue;
            for (const BufferId buffer : read_first(graph, node, candidates[&node])) is_read_anywhere[buffer] = true;
        }
    });
    for_each_body(graph.body, [&](Body& body) {
        std::set<BufferId> read_later;
        for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
            std::set<BufferId> reads = read_first(graph, *node, candidates[&*node]);
            for (const Candidate& candidate : candidates[&*node]) {
                const BufferId id = candidate.storage.buffer;
                const Buffer& buffer = graph.buffers[id];
                const bool is_home = buffer.home == body.id;
                const bool is_dead = buffer.kind == BufferKind::temporary && !buffer.escapes &&
                                     (is_home ? !read_later.contains(id) : !is_read_anywhere[id]);
                add_storage(std::get<Sequence>(node->work), candidate, is_dead, is_home && users[id] == 1);
            }
            if (Sequence* sequence = thread_sequence(*node)) {
                hide_private_registers(graph, *node);
                for (const Storage& storage : sequence->storage)
                    ++graph.statistics[storage.is_private() ? "temporaries kept in registers"
                                                            : "arrays accessed in wide words"];
            }
            read_later.merge(reads);
        }
    });
    refresh_conditionals(graph);
}

void stage_in_registers(Graph& graph, Node& node) {
    auto& sequence = std::get<Sequence>(node.work);
    for (const Candidate& candidate : find_candidates(graph, sequence)) add_storage(sequence, candidate, false, false);
}

bool holds_all_effects(const Graph& graph, const Sequence& sequence) {
    bool holds = std::ranges::none_of(sequence.steps.nodes, [](const Node& step) {
        return footprint_of(step).has_other_effects || has_reductions(step);
    });
    for_each_touch(sequence, [&](const Launch& launch, const Touch& touch) {
        const auto serves = [&](const Storage& storage) { return is_held(graph, launch, touch, storage); };
        holds &= !touch.access->writes || std::ranges::any_of(sequence.storage, serves);
    });
    return holds;
}

std::map<BufferId, ScalarType> find_scalars(Graph& graph, const Pointers& pointers, const Sequence& resident) {
    std::map<BufferId, ScalarType> found, types;
    std::set<BufferId> refused;
    const auto refuse = [&](Expr pointer) {
        for (const BufferId buffer : pointers.targets(pointer).buffers) refused.insert(buffer);
    };
    const auto use = [&](Expr pointer, ScalarType type, bool writes) {
        const ExprNode place = graph.exprs[pointer];
        if (place.op != Op::address) return refuse(pointer);
        // The value must fill a buffer that only this graph can reach.
        const Buffer& buffer = graph.buffers[place.index];
        const bool is_scalar =
            buffer.kind == BufferKind::slot || (buffer.kind == BufferKind::temporary && !buffer.escapes &&
                                                std::cmp_equal(buffer.bytes, format::size_of(type)));
        if (is_scalar && writes) found[place.index] = type;
        if (!is_scalar || types.try_emplace(place.index, type).first->second != type) refuse(pointer);
    };
    for_each_node(resident.steps, [&](const Node& node) {
        const auto* launch = std::get_if<Launch>(&node.work);
        for_each_operand(node, [&](Expr operand) {
            for (const Expr load : graph.exprs.find(operand, Op::load))
                use(graph.exprs[load].operands[0], graph.exprs.type(load), false);
            if (launch && !graph.exprs.split(operand)) refuse(operand);
        });
        if (const auto* assign = std::get_if<Assign>(&node.work)) {
            for (const auto& [pointer, value] : assign->stores) use(pointer, graph.exprs.type(value), true);
        }
        if (const auto* fill = std::get_if<Fill>(&node.work)) refuse(fill->destination);
        if (!launch) return;
        if (launch->reduction) found[launch->reduction->result] = launch->reduction->type;
        for (const Touch& touch : launch->footprint->touches) {
            if (touch.buffer && (touch.access->writes || !touch.access->is_plain)) refused.insert(*touch.buffer);
        }
    });
    std::erase_if(found, [&](const auto& entry) {
        return refused.contains(entry.first) && graph.buffers[entry.first].kind != BufferKind::slot;
    });
    return found;
}

std::vector<const Touch*> loose_streams(const Graph& graph, const Sequence& sequence) {
    std::vector<const Touch*> streams;
    for_each_touch(sequence, [&](const Launch& launch, const Touch& touch) {
        const auto holds = [&](const Storage& storage) { return is_held(graph, launch, touch, storage); };
        const bool is_table = touch.end - touch.begin <= 4096 || (touch.per_element && touch.per_element->stride == 0 &&
                                                                  touch.per_element->offset.is_point());
        if (!is_table && std::ranges::none_of(sequence.storage, holds)) streams.push_back(&touch);
    });
    return streams;
}

}  // namespace cgc::plan
