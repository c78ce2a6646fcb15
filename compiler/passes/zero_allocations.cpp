// CUDA doesn't promise that a fresh allocation holds zeros, but it usually does, and programs rely on it.
//
//     cudaMalloc(&t, …);  write<<<…>>>(t);  read<<<…>>>(t);        an ordinary temporary
//     cudaMalloc(&t, …);  write_half<<<…>>>(t);  read<<<…>>>(t);   state, whose other half stays zero
//     cudaMalloc(&t, …);  add_to<<<…>>>(t);                        cleared in each launch, or the next would add to it
#include <deque>
#include <functional>
#include <unordered_map>

#include "compiler/analysis/written_bytes.hpp"
#include "compiler/ir/host_code.hpp"
#include "compiler/ir/order.hpp"
#include "compiler/ir/plan.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;
using analysis::Polynomial;
using analysis::WrittenBytes;

/// A line that allocates and frees again and again gets places of their own for this much. The rest is cleared.
constexpr uint64_t most_repeated_bytes = 256 << 20;

/// Some ranges of bytes. Very many become one.
class Ranges {
public:
    void add(Interval range) {
        constexpr size_t most = 64;
        const bool is_full = ranges_.size() >= most;
        std::erase_if(ranges_, [&](Interval old) {
            const bool joins = is_full || !old.intersect(range + Interval{-1, 1}).empty();
            if (joins) range = range.hull(old);
            return joins;
        });
        ranges_.push_back(range);
    }
    const std::vector<Interval>& all() const { return ranges_; }
    std::vector<Interval> gaps_in(Interval range) const {
        std::vector<Interval> sorted = ranges_, gaps;
        std::ranges::sort(sorted, {}, &Interval::low);
        for (const Interval own : sorted) {
            gaps.push_back(range.intersect({range.low, own.low - 1}));
            range.low = std::max(range.low, own.high + 1);
        }
        gaps.push_back(range);
        std::erase_if(gaps, std::mem_fn(&Interval::empty));
        return gaps;
    }

private:
    std::vector<Interval> ranges_;
};

struct Allocation {
    Polynomial size;
    bool may_read_unwritten = false;
    Ranges maybe_written;
    Ranges read_blank;                 ///< What may be read before anything can have written it.
    Ranges to_clear;                   ///< What is read blank, and then written.
    bool is_written_by_index = false;  ///< Where it is written may depend on an integer that only the device knows.
    size_t first_use = SIZE_MAX, last_use = 0;
};

/// Follows the nodes in order, to find how each allocation is used.
class Survey {
public:
    explicit Survey(Graph& graph) : graph_(graph), exprs_(graph.exprs) {
        for (BufferId id = 0; id < graph.buffers.size(); ++id) {
            if (is_allocation(graph.buffers[id])) allocations[id].size = {exprs_, *graph.buffers[id].allocated_bytes};
        }
        if (!allocations.empty()) follow(graph.body);
    }

    std::map<BufferId, Allocation> allocations;

private:
    using Written = std::unordered_map<BufferId, WrittenBytes>;

    /// Gives what the list is sure to have written at its end, of the buffers that it writes.
    Written follow(const Body& body) {
        scopes_.emplace_back();
        for (const Node& node : body.nodes) {
            if (const auto* conditional = std::get_if<Conditional>(&node.work)) {
                follow(*conditional);
            } else {
                follow(node);
            }
        }
        Written result = std::move(scopes_.back());
        scopes_.pop_back();
        return result;
    }

    void follow(const Conditional& conditional) {
        const Written first = follow(conditional.bodies.front());
        if (conditional.is_loop && !conditional.trip_count.value_or(0)) return;
        const Written second = conditional.is_loop ? first : follow(conditional.bodies.back());
        for (const auto& [id, bytes] : first) {
            for (const WrittenBytes::Run& run : bytes.runs()) {
                if (second.contains(id) && second.at(id).has(exprs_, run)) add_written(id, run);
            }
        }
    }

    void follow(const Node& node) {
        ++position_;
        const auto* launch = std::get_if<Launch>(&node.work);
        for (const Effect& effect : node.effects) {
            const auto found = allocations.find(effect.buffer);
            if (found == allocations.end()) continue;
            found->second.first_use = std::min(found->second.first_use, position_);
            found->second.last_use = position_;
            found->second.is_written_by_index |= effect.writes && takes_device_index(node);
            if (effect.writes || has_written(effect.buffer, effect.begin, Wide{effect.end})) continue;
            found->second.may_read_unwritten |= !reads_only_written(node, effect.buffer);
            if (!launch && !graph_.buffers[effect.buffer].escapes) note_read(effect.buffer, effect.begin, effect.end);
        }
        // A kernel may write some bytes and then read them, so the order of its accesses matters.
        for (const Touch& touch : launch ? launch->footprint->touches : std::span<const Touch>()) {
            for (auto next = allocations.begin(); !touch.buffer && touch.access->is_atomic && next != allocations.end();
                 ++next) {
                const Buffer& buffer = graph_.buffers[next->first];
                if (buffer.escapes) note_read(next->first, 0, buffer.bytes);
            }
            if (!touch.buffer || !allocations.contains(*touch.buffer)) continue;
            if (touch.access->reads && finds_blank(*launch, touch)) note_read(*touch.buffer, touch.begin, touch.end);
            if (touch.access->writes) note_write(*touch.buffer, touch.begin, touch.end);
        }
        for (const Effect& effect : node.effects) {
            if (effect.writes && allocations.contains(effect.buffer))
                note_write(effect.buffer, effect.begin, effect.end);
        }
        add_certain_writes(node);
    }

    bool takes_device_index(const Node& node) const {
        bool takes = false;
        for_each_operand(node, [&](Expr operand) {
            const bool is_offset = exprs_.split(operand).has_value();
            takes |= exprs_.known(operand) == Known::device && !format::is_floating(exprs_.type(operand)) &&
                     (is_offset || exprs_.type(operand) != ScalarType::u64);
        });
        return takes;
    }

    void note_read(BufferId id, Wide begin, Wide end) {
        Allocation& allocation = allocations[id];
        for (const Interval gap : allocation.maybe_written.gaps_in({begin, end - 1})) allocation.read_blank.add(gap);
    }

    void note_write(BufferId id, Wide begin, Wide end) {
        Allocation& allocation = allocations[id];
        if (begin >= end) return;
        allocation.maybe_written.add({begin, end - 1});
        for (const Interval blank : allocation.read_blank.all()) {
            if (const Interval both = blank.intersect({begin, end - 1}); !both.empty()) allocation.to_clear.add(both);
        }
    }

    /// Of the buffers that a pointer may lead to, one that is blank is usually written before its turn comes.
    bool finds_blank(const Launch& launch, const Touch& touch) {
        return touch.is_only_target || touch.access->writes ||
               std::ranges::all_of(launch.footprint->touches, [&](const Touch& other) {
                   const auto found = other.buffer ? allocations.find(*other.buffer) : allocations.end();
                   const Interval range{other.begin, Wide{other.end} - 1};
                   return other.access != touch.access ||
                          (found != allocations.end() &&
                           found->second.maybe_written.gaps_in(range) == std::vector{range});
               });
    }

    const WrittenBytes& written(BufferId id) {
        for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
            if (const auto found = scope->find(id); found != scope->end()) return found->second;
        }
        return scopes_.front()[id];
    }

    bool has_written(BufferId id, const Polynomial& begin, const Polynomial& end) {
        return written(id).has(exprs_, {begin, end}) || written(id).has(exprs_, {begin, allocations[id].size});
    }

    void add_written(BufferId id, WrittenBytes::Run run) {
        const WrittenBytes& before = written(id);
        scopes_.back().try_emplace(id, before).first->second.add(exprs_, std::move(run));
    }

    /// Where there is no element, it doesn't matter how far below 0 the count is taken to be.
    Polynomial element_count(const Node& launch) const {
        const Expr count = domain_of(launch)->count;
        const ExprNode node = exprs_[count];
        return {exprs_, node.op == Op::max && exprs_.as_integer(node.operands[1]) == 0 ? node.operands[0] : count};
    }

    /// Looks closer than the node's effects, which cover every launch at once.
    bool reads_only_written(const Node& node, BufferId id) {
        if (const auto* copy = std::get_if<Copy>(&node.work)) {
            const std::optional<BufferOffset> from = exprs_.split(copy->source);
            const Polynomial begin = from ? Polynomial(exprs_, from->offset) : 0;
            return from && has_written(id, begin, begin + Polynomial(exprs_, copy->bytes));
        }
        if (!std::holds_alternative<Launch>(node.work) || footprint_of(node).loses_track()) return false;
        const std::vector<Touch>& touches = footprint_of(node).touches;
        return std::ranges::all_of(touches, [&](const Touch& touch) {
            if (touch.buffer != id || !touch.access->reads || has_written(id, touch.begin, Wide{touch.end}))
                return true;
            const std::optional<Region>& region = touch.per_element;
            if (!region || !domain_of(node)) return false;
            const auto writes_same = [&](const Touch& other) {
                return other.buffer == id && other.access->writes && other.per_element == region;
            };
            // The element's own thread has just written it.
            const auto first = std::ranges::find_if(touches, writes_same);
            if (first != touches.end() && &*first < &touch && first->is_universal && touch.is_redirectable &&
                (first->access->condition == touch.access->condition ||
                 std::ranges::none_of(&touch, touches.data() + touches.size(), writes_same)))
                return true;
            const Polynomial base(exprs_, region->base);
            const Polynomial last = base + (element_count(node) + -1) * region->stride;
            const Polynomial begin = (region->stride < 0 ? last : base) + region->offset.low;
            const Polynomial end = (region->stride < 0 ? base : last) + (region->offset.high + region->size);
            return has_written(id, touch.begin, end) || has_written(id, begin, end);
        });
    }

    void add_certain_writes(const Node& node) {
        const auto add_at = [&](Expr pointer, const Polynomial& bytes) {
            const std::optional<BufferOffset> place = exprs_.split(pointer);
            if (!place || !allocations.contains(place->buffer) || exprs_.known(pointer) == Known::device) return;
            const Polynomial begin(exprs_, place->offset);
            add_written(place->buffer, {begin, begin + bytes});
        };
        if (const auto* copy = std::get_if<Copy>(&node.work)) add_at(copy->destination, {exprs_, copy->bytes});
        if (const auto* fill = std::get_if<Fill>(&node.work))
            add_at(fill->destination, Wide{fill->count} * size_of(exprs_.type(fill->value)));
        if (const auto* assign = std::get_if<Assign>(&node.work)) {
            for (const auto& [pointer, value] : assign->stores) add_at(pointer, size_of(exprs_.type(value)));
        }
        if (!domain_of(node) || has_reductions(node) || exprs_.known(domain_of(node)->count) == Known::device) return;

        // An element's accesses must fill its stride between them, as those of a struct's members do.
        std::map<std::tuple<BufferId, Expr, Wide>, WrittenBytes> by_array;
        for (const Touch& touch : footprint_of(node).touches) {
            if (!touch.is_universal || !touch.access->writes || !allocations.contains(*touch.buffer)) continue;
            const Region& region = *touch.per_element;
            if (exprs_.known(region.base) == Known::device) continue;
            WrittenBytes& own = by_array[{*touch.buffer, region.base, region.stride}];
            own.add(exprs_, {region.offset.low, region.offset.low + region.size});
            const Polynomial base(exprs_, region.base);
            for (const auto& [begin, end] : own.runs()) {
                if (exprs_.range(domain_of(node)->count).low > 0)
                    add_written(*touch.buffer, {base + begin, base + end});
                if (region.stride > 0 && (begin + region.stride).is_at_most(exprs_, end))
                    add_written(*touch.buffer, {base + begin, base + begin + element_count(node) * region.stride});
            }
        }
    }

    Graph& graph_;
    ExprPool& exprs_;
    std::deque<Written> scopes_;  ///< One for each list that the node at hand is in.
    size_t position_ = 0;
};

/// Puts a fill before the first use of each buffer, in the list where it lives. It waits for the last use of the
/// buffer's predecessor, or else all of a line's allocations would be live at once.
void clear(Graph& graph, const std::multimap<BufferId, Interval>& ranges,
           const std::map<BufferId, BufferId>& predecessors) {
    std::vector<Node> fills;
    std::multimap<BufferId, size_t> waiting;
    for (const auto& [id, range] : ranges) {
        const Buffer& buffer = graph.buffers[id];
        const auto begin = static_cast<int64_t>(range.low), bytes = static_cast<int64_t>(range.high) + 1 - begin;
        const ScalarType word = (begin | bytes) % 4 == 0 ? ScalarType::u32 : ScalarType::u8;
        waiting.emplace(id, fills.size());
        fills.push_back({Fill{graph.exprs.offset(graph.exprs.address(id), graph.exprs.integer(begin)),
                              graph.exprs.integer(0, word), static_cast<uint64_t>(bytes / size_of(word))},
                         {buffer.declaration, "fill"}});
    }
    analyse_new_nodes(graph, fills);
    for (const auto& [id, earlier] : predecessors) {
        std::vector<Effect>& effects = fills[waiting.find(id)->second].effects;
        effects.push_back({earlier, 0, graph.buffers[earlier].bytes, true});
        normalise(effects);
    }
    for_each_body(graph.body, [&](Body& body) {
        std::vector<Node> nodes;
        for (Node& node : body.nodes) {
            // A conditional node stays next to what decides it.
            const ptrdiff_t back = std::holds_alternative<Conditional>(node.work) ? 1 : 0;
            for (const Effect& effect : node.effects) {
                if (graph.buffers[effect.buffer].home != body.id) continue;
                while (const auto fill = waiting.extract(effect.buffer))
                    nodes.insert(nodes.end() - back, std::move(fills[fill.mapped()]));
            }
            nodes.push_back(std::move(node));
        }
        body.nodes = std::move(nodes);
    });
    refresh_conditionals(graph);
}

}  // namespace

void zero_allocations(Graph& graph) {
    struct Line {
        size_t first_end = SIZE_MAX;
        uint64_t repeated_bytes = 0;
        BufferId latest = 0;
    };
    std::map<std::pair<uint32_t, uint32_t>, Line> lines;
    std::multimap<BufferId, Interval> cleared;
    std::map<BufferId, BufferId> predecessors;
    const Survey survey(graph);
    for (const auto& [id, allocation] : survey.allocations) {
        if (!allocation.may_read_unwritten) continue;
        Buffer& buffer = graph.buffers[id];
        const Interval whole{0, Wide{buffer.bytes} - 1};
        Line& line = lines[{buffer.declaration.file, buffer.declaration.begin}];
        const bool is_repeated = line.first_end < allocation.first_use;
        Ranges to_clear = allocation.to_clear;
        // Each trip of a device loop would find what the others had written.
        if (buffer.home != 0 && allocation.is_written_by_index) to_clear.add(whole);
        if (is_repeated && line.repeated_bytes + buffer.bytes > most_repeated_bytes) {
            to_clear.add(whole);
            if (graph.buffers[line.latest].home == buffer.home &&
                survey.allocations.at(line.latest).last_use < allocation.first_use)
                predecessors[id] = line.latest;
        }
        line.latest = id;
        for (const Interval range : to_clear.all()) cleared.emplace(id, range.intersect(whole));
        line.first_end = std::min(line.first_end, allocation.last_use);
        if (to_clear.gaps_in(whole).empty()) continue;
        if (is_repeated) line.repeated_bytes += buffer.bytes;
        buffer.kind = BufferKind::state;
        // The space shows the runtime that this is none of the user's state.
        buffer.name = "zeroed " + buffer.name;
        ++graph.statistics["allocations with a zeroed place of their own"];
    }
    if (!cleared.empty()) clear(graph, cleared, predecessors);
    for (const auto& [id, allocation] : survey.allocations) {
        if (graph.buffers[id].kind == BufferKind::state) graph.buffers[id].home = 0;
    }
}

}  // namespace cgc::passes
