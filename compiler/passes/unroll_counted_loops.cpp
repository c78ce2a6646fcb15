// A loop whose count doesn't depend on what its kernels compute can tell when many trips are left. Loops of many
// trips at a time then go before it, in which swapped pointers are constants again and no node counts:
//
//     while (s < n) { f(a, b); swap(a, b); s++; }
//         =>   while (128 trips are left) { f(x, y); f(y, x); …; s += 128; }   the same for 16;   the loop itself
#include <utility>

#include "compiler/ir/order.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/search.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

constexpr size_t most_trips = 128, most_launches = 512, longest_cycle = 6, most_instructions = 1200;
/// Each unrolled loop has this many times the trips of the next.
constexpr size_t ratio = 8;
constexpr uint32_t most_operations = 2048;
/// NVRTC takes time that is exponential in the length of some chains of integer arithmetic, such as `s = s / 2 + 1`.
constexpr uint32_t longest_integer_chain = 16;

/// What loads of slots, and addresses, stand for.
using Values = std::map<Expr, Expr>;

Expr substitute(ExprPool& exprs, Expr value, const Values& values) {
    if (const auto known = values.find(value); known != values.end()) return known->second;
    if (!exprs.has(value, Op::load) && !exprs.has(value, Op::address)) return value;
    ExprNode node = exprs[value];
    const bool is_offset = exprs.is_offset(node);
    for (int i = 0; i < format::operand_count(node.op, node.index); ++i)
        node.operands[i] = substitute(exprs, node.operands[i], values);
    if (node == exprs[value]) return value;
    // A counter stays one sum, however many trips it makes.
    const ExprNode inner = exprs[node.operands[0]];
    if (node.op == Op::add && inner.op == Op::add && !is_offset && exprs.as_integer(node.operands[1]) &&
        exprs.as_integer(inner.operands[1]))
        node.operands = {inner.operands[0], exprs.binary(Op::add, inner.operands[1], node.operands[1])};
    return is_offset ? exprs.offset(node.operands[0], exprs.convert(node.operands[1], ScalarType::i64))
                     : exprs.rebuild(node);
}

uint32_t integer_chain(const ExprPool& exprs, Expr value) {
    if (exprs.known(value) != Known::device) return 0;
    const ExprNode node = exprs[value];
    uint32_t longest = 0;
    for (int i = 0; i < format::operand_count(node.op, node.index); ++i)
        longest = std::max(longest, integer_chain(exprs, node.operands[i]));
    return longest + (!format::is_floating(node.type) && node.type != ScalarType::boolean);
}

class LoopUnroller {
public:
    /// `nodes` ends with the loop, after the scalar work that decides whether it starts.
    LoopUnroller(Graph& graph, std::vector<Node>& nodes, BodyId& last_body)
        : graph_(graph), exprs_(graph.exprs), nodes_(nodes), last_body_(last_body) {}

    void run() {
        if (!is_counted()) return;
        cycle_ = find_cycle(after(before(), {}));
        const size_t longest = std::min(most_trips, most_launches / (body().nodes.size() - 1));
        const size_t affordable = affordable_trips();
        // A quick resident loop makes a few trips sooner than another loop could start.
        resident_trip_ = plan::time_if_resident(graph_, std::span(nodes_).last(2));
        const double as_nodes = graph_.settings.gpu.latency.node * static_cast<double>(body().nodes.size() - 1);
        const size_t shorter = resident_trip_.value_or(as_nodes) < as_nodes ? 0 : longest / ratio;
        if (!try_lengths({longest, shorter}, affordable < longest) && affordable < longest)
            try_lengths({affordable}, false);
    }

private:
    /// Outside a tile, copies whose arguments differ are each compiled.
    size_t affordable_trips() const {
        size_t instructions = 0;
        bool varies = false;
        for (const Node& node : body().nodes) {
            const auto* launch = std::get_if<Launch>(&node.work);
            if (!launch) continue;
            instructions += graph_.kernels[launch->kernel].summary->instructions;
            for_each_operand(node, [&](Expr operand) {
                for (const Assign::Store& store : step().stores) {
                    const Expr slot = exprs_.load(store.pointer, exprs_.type(store.value));
                    varies |= !fixed_.contains(slot) && std::ranges::count(exprs_.find(operand, Op::load), slot) != 0;
                }
            });
        }
        return varies ? std::min(most_trips / ratio, most_instructions / (instructions + 1)) : most_trips;
    }

    /// Whether it put loops of about these lengths before the old one.
    bool try_lengths(std::initializer_list<size_t> wanted_lengths, bool needs_tiles) {
        std::vector<size_t> lengths;
        std::optional<uint64_t> left = loop().trip_count;
        for (const size_t wanted : wanted_lengths) {
            const size_t length = wanted / cycle_ * cycle_;
            if (length < 2 || (left && *left < length)) continue;
            if (left) *left %= length;
            lengths.push_back(length);
        }

        if (lengths.empty()) return false;

        const BufferId flag = graph_.buffers.size();
        graph_.buffers.push_back({.name = "whether the loop goes on", .kind = BufferKind::slot, .bytes = 1});
        goes_on_ = exprs_.load(exprs_.address(flag), ScalarType::boolean);
        std::vector<Node> result{nodes_.end()[-2]};
        auto& first = std::get<Assign>(result[0].work);
        first.stores.push_back({exprs_.address(flag), first.decisions[0].value});
        left = loop().trip_count;
        for (const size_t length : lengths) {
            const Assign::Decision decision{graph_.condition_count++, all_run(length, fixed_, goes_on_)};
            if (result.size() == 1) {
                Assign& assign = std::get<Assign>(result[0].work);
                assign.decisions = {{decision.condition, substitute(exprs_, decision.value, after(assign, {}))}};
            } else {
                result.push_back(deciding(decision));
            }
            result.push_back(unrolled(length, decision));
            if (left)
                std::get<Conditional>(result.back().work).trip_count = std::exchange(*left, *left % length) / length;
        }
        if (is_too_complex_) return false;
        if (left != 0) result.push_back(deciding({loop().condition, goes_on_}));
        analyse_new_nodes(graph_, result);
        if (!tile(result) && (needs_tiles || !beats_resident(result[1], lengths.front()))) return false;

        ++graph_.statistics["counted loops unrolled"];
        if (left != 0) {
            loop().trip_count = left;
            result.push_back(std::move(nodes_.back()));
        }
        nodes_.resize(nodes_.size() - 2);
        std::ranges::move(result, std::back_inserter(nodes_));
        return true;
    }

    Conditional& loop() const { return std::get<Conditional>(nodes_.back().work); }
    const Body& body() const { return loop().bodies.front(); }
    const Assign& before() const { return std::get<Assign>(nodes_.end()[-2].work); }
    const Assign& step() const { return std::get<Assign>(body().nodes.back().work); }

    bool is_slot(Expr pointer) const {
        const ExprNode place = exprs_[pointer];
        return place.op == Op::address && graph_.buffers[place.index].kind == BufferKind::slot;
    }

    /// Whether the body is launches, and then scalar work on slots alone.
    bool is_counted() const {
        const auto decides = [&](const Node& node) {
            const auto* assign = std::get_if<Assign>(&node.work);
            return assign && assign->decisions.size() == 1 && assign->decisions[0].condition == loop().condition &&
                   node.origin.after.empty();
        };
        const auto is_plain_launch = [&](const Node& node) {
            const auto* launch = std::get_if<Launch>(&node.work);
            return launch && !launch->reduction && !launch->runs_in_waves() && node.origin.after.empty();
        };
        const auto is_pinned = [&](const Buffer& buffer) {
            return buffer.home == body().id && (buffer.escapes || buffer.kind == BufferKind::host_temporary);
        };
        const std::vector<Node>& inner = body().nodes;
        if (nodes_.size() < 2 || inner.size() < 2 || !decides(nodes_.end()[-2]) || !decides(inner.back()) ||
            !nodes_.back().origin.after.empty() || !std::all_of(inner.begin(), inner.end() - 1, is_plain_launch) ||
            std::ranges::any_of(graph_.buffers, is_pinned))
            return false;
        bool uses_only_slots =
            std::ranges::all_of(step().stores, [&](const auto& store) { return is_slot(store.pointer); });
        for_each_operand(inner.back(), [&](Expr operand) {
            for (const Expr load : exprs_.find(operand, Op::load)) uses_only_slots &= is_slot(exprs_[load].operands[0]);
        });
        return uses_only_slots;
    }

    /// The slots' values after some scalar work, from those before it.
    Values after(const Assign& assign, const Values& earlier) {
        Values later = earlier;
        for (const auto& [pointer, value] : assign.stores) {
            if (is_slot(pointer)) later[exprs_.load(pointer, exprs_.type(value))] = bounded(value, earlier);
        }
        return later;
    }

    Expr bounded(Expr value, const Values& values) {
        const Expr result = is_too_complex_ ? value : substitute(exprs_, value, values);
        is_too_complex_ = is_too_complex_ || exprs_.device_size(result) > most_operations ||
                          integer_chain(exprs_, result) > longest_integer_chain;
        return result;
    }

    /// The trips after which most slots have the values again that they were given at launch. Those go into `fixed_`.
    size_t find_cycle(const Values& start) {
        size_t best = 1;
        for (size_t cycle = 1; cycle <= longest_cycle; ++cycle) {
            Values fixed = start;
            std::erase_if(fixed, [&](const auto& slot) { return exprs_.known(slot.second) == Known::device; });
            for (size_t count = SIZE_MAX; std::exchange(count, fixed.size()) != fixed.size();) {
                Values later = fixed;
                for (size_t trip = 0; trip < cycle; ++trip) later = after(step(), later);
                std::erase_if(fixed, [&](const auto& slot) { return later.at(slot.first) != slot.second; });
            }
            if (fixed.size() <= fixed_.size()) continue;
            fixed_ = std::move(fixed);
            best = cycle;
        }
        return best;
    }

    /// Whether `length` trips all run, if `first` says whether the first does.
    Expr all_run(size_t length, Values values, Expr first) {
        std::vector<Expr> tests{first};
        for (; tests.size() < length; values = after(step(), values))
            tests.push_back(bounded(step().decisions[0].value, values));
        // As a tree, so that the code isn't nested deeply.
        for (size_t i = 0; i + 1 < tests.size(); i += 2) tests.push_back(exprs_.logical_and(tests[i], tests[i + 1]));
        return tests.back();
    }

    Node deciding(const Assign::Decision& decision) const { return {Assign{{}, {decision}}, nodes_.end()[-2].origin}; }

    Node unrolled(size_t length, const Assign::Decision& decision) {
        Body copy{++last_body_};
        // A temporary lives in one list.
        Values values = fixed_;
        for (BufferId id = 0, count = graph_.buffers.size(); id < count; ++id) {
            Buffer buffer = graph_.buffers[id];
            if (buffer.home != body().id || buffer.kind != BufferKind::temporary) continue;
            buffer.home = copy.id;
            values[exprs_.address(id)] = exprs_.address(graph_.buffers.size());
            graph_.buffers.push_back(std::move(buffer));
        }
        Expr again;
        for (size_t trip = 0; trip < length; ++trip) {
            for (auto launch = body().nodes.begin(); launch + 1 != body().nodes.end(); ++launch)
                for_each_operand(copy.nodes.emplace_back(*launch),
                                 [&](Expr& operand) { operand = bounded(operand, values); });
            again = bounded(step().decisions[0].value, values);
            values = after(step(), values);
        }
        Assign end{{{exprs_[goes_on_].operands[0], again}}, {{decision.condition, all_run(length, values, again)}}};
        for (const auto& [slot, value] : values) {
            if (exprs_[slot].op == Op::load && !fixed_.contains(slot))
                end.stores.push_back({exprs_[slot].operands[0], value});
        }
        copy.nodes.push_back({std::move(end), body().nodes.back().origin});
        Conditional result{
            .condition = decision.condition, .is_loop = true, .steps_a_trip = static_cast<uint32_t>(length)};
        result.bodies.push_back(std::move(copy));
        return {std::move(result), nodes_.back().origin};
    }

    /// Whether any of the new loops has tiles.
    bool tile(std::vector<Node>& result) {
        bool has_tiles = false;
        for (Node& node : result) {
            auto* unrolled = std::get_if<Conditional>(&node.work);
            if (!unrolled) continue;
            has_tiles |= plan::tile_stencils(graph_, unrolled->bodies.front());
            refresh_conditional(graph_, node);
        }
        return has_tiles;
    }

    bool beats_resident(const Node& unrolled, size_t length) const {
        return !resident_trip_ || plan::time_as_node(graph_, unrolled) < *resident_trip_ * static_cast<double>(length);
    }

    Graph& graph_;
    ExprPool& exprs_;
    std::vector<Node>& nodes_;
    BodyId& last_body_;
    Values fixed_;
    size_t cycle_ = 1;
    std::optional<double> resident_trip_;  ///< Its time, if the old loop is to be resident.
    Expr goes_on_;
    bool is_too_complex_ = false;
};

}  // namespace

void unroll_counted_loops(Graph& graph) {
    BodyId last_body = 0;
    for_each_body(graph.body, [&](const Body& body) { last_body = std::max(last_body, body.id); });
    for (const Buffer& buffer : graph.buffers) last_body = std::max(last_body, buffer.home);
    for_each_body(graph.body, [&](Body& body) {
        // The graph stays whole meanwhile, for the analysis of the new nodes.
        std::vector<Node> result;
        const auto is_loop = [](const Node& node) {
            return std::holds_alternative<Conditional>(node.work) && std::get<Conditional>(node.work).is_loop;
        };
        if (std::ranges::none_of(body.nodes, is_loop)) return;
        for (const Node& node : body.nodes) {
            if (is_loop(result.emplace_back(node))) LoopUnroller(graph, result, last_body).run();
        }
        body.nodes = std::move(result);
    });
    refresh_conditionals(graph);
}

}  // namespace cgc::passes
