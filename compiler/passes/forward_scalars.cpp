#include <set>

#include "compiler/ir/order.hpp"
#include "compiler/ir/plan.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/cost.hpp"
#include "compiler/plan/search.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

constexpr size_t nodes_looked_at = 32;
constexpr uint32_t most_operations = 16;
/// An operation may be a division, and some GPUs are far slower on doubles.
constexpr double instructions_a_float = 8, instructions_a_double = 64;

class Forwarder {
public:
    Forwarder(Graph& graph, std::vector<Node>& nodes, std::vector<uint32_t>& users)
        : graph_(graph), exprs_(graph.exprs), nodes_(nodes), users_(users) {
        History history;
        for (uint32_t node = 0; node < nodes.size(); ++node) ancestry_.add(history.add(node, nodes[node].effects));
    }

    /// Gives whether the node's readers now do its work.
    bool forward(uint32_t position) {
        if (!look_at(nodes_[position])) return false;
        const std::optional<plan::Members> readers = find_readers(position);
        if (!readers) return false;
        for (const uint32_t reader : *readers) {
            for (const BufferId buffer : buffers_new_to(nodes_[reader])) ++users_[buffer];
            for_each_within(nodes_[reader], [&](Node& part) { rewrite(part, nodes_[position]); });
        }
        ++graph_.statistics["scalar nodes worked out by their readers"];
        return true;
    }

private:
    bool look_at(const Node& node) {
        const auto* assign = std::get_if<Assign>(&node.work);
        if (!assign || !assign->decisions.empty()) return false;
        values_.clear();
        reads_.clear();
        instructions_ = 0;
        for (const auto& [pointer, value] : assign->stores) {
            const ExprNode place = exprs_[pointer];
            if (place.op != Op::address || graph_.buffers[place.index].kind != BufferKind::slot ||
                exprs_.has(value, Op::math) || exprs_.device_size(value) > most_operations)
                return false;
            values_[place.index] = value;
            instructions_ += exprs_.device_size(value) *
                             (exprs_.type(value) == ScalarType::f64 ? instructions_a_double : instructions_a_float);
        }
        for (const Effect& effect : node.effects) {
            if (effect.writes != values_.contains(effect.buffer) ||
                !plan::is_cached(graph_, graph_.buffers[effect.buffer]))
                return false;
            if (!effect.writes) reads_.push_back(effect);
        }
        return true;
    }

    /// All the users of its slots, if they can work out the values and then delay nothing.
    std::optional<plan::Members> find_readers(uint32_t position) const {
        plan::Members readers;
        std::map<BufferId, uint32_t> users;
        bool is_stale = false;
        double threads = 0;
        for (uint32_t later = position + 1; later < std::min(nodes_.size(), position + nodes_looked_at); ++later) {
            const Node& node = nodes_[later];
            if (find_conflict(reads_, node.effects).first) {
                is_stale = true;
                if (!std::ranges::all_of(readers, [&](uint32_t reader) { return ancestry_.precedes(reader, later); }))
                    return std::nullopt;
            }
            for (const auto& [slot, value] : values_) {
                if (std::ranges::count(node.effects, slot, &Effect::buffer) == 0) continue;
                if (is_stale || !can_take_values(node)) return std::nullopt;
                ++users[slot];
                if (!readers.empty() && readers.back() == later) continue;
                readers.push_back(later);
                threads += static_cast<double>(threads_started(graph_, node));
            }
        }
        const format::GpuDescription& gpu = graph_.settings.gpu;
        const auto has_no_others = [&](const auto& entry) { return users_[entry.first] == users[entry.first] + 1; };
        if (!std::ranges::all_of(values_, has_no_others) ||
            threads * instructions_ / gpu.instructions_per_microsecond > gpu.latency.node)
            return std::nullopt;
        return readers;
    }

    bool can_take_values(const Node& node) const {
        bool can = is_kernel(node);
        for_each_within(node, [&](const Node& part) {
            can &= !resident_sequence(part) && !std::holds_alternative<Tiling>(part.work);
            if (const auto* sequence = std::get_if<Sequence>(&part.work); sequence && sequence->scope == Scope::block) {
                // All of such a buffer seems to be in shared memory.
                for (const Storage& tile : sequence->storage)
                    can &= std::ranges::count(reads_, tile.buffer, &Effect::buffer) == 0;
            }
            for (const Effect& effect : part.effects) can &= !(effect.writes && values_.contains(effect.buffer));
            // A footprint may hold a copy of any integer argument.
            for_each_operand(part, [&](Expr operand) {
                can &= exprs_.device_size(operand) <= 4 * most_operations &&
                       (format::is_floating(exprs_.type(operand)) || with_values(operand) == operand);
            });
        });
        return can;
    }

    std::set<BufferId> buffers_new_to(const Node& reader) const {
        std::set<BufferId> buffers;
        for (const Effect& effect : reads_) buffers.insert(effect.buffer);
        for (const Effect& effect : reader.effects) buffers.erase(effect.buffer);
        return buffers;
    }

    Expr with_values(Expr expr) const {
        if (exprs_.known(expr) != Known::device) return expr;
        ExprNode node = exprs_[expr];
        const ExprNode place = exprs_[node.operands[0]];
        if (node.op == Op::load && place.op == Op::address && values_.contains(place.index))
            return values_.at(place.index);
        for (int i = 0; i < format::operand_count(node.op, node.index); ++i)
            node.operands[i] = with_values(node.operands[i]);
        return exprs_.rebuild(node);
    }

    void rewrite(Node& part, const Node& assign) {
        if (std::erase_if(part.effects, [&](const Effect& effect) { return values_.contains(effect.buffer); }) == 0)
            return;
        part.effects.insert(part.effects.end(), reads_.begin(), reads_.end());
        normalise(part.effects);
        for_each_operand(part, [&](Expr& operand) { operand = with_values(operand); });
        if (!std::holds_alternative<Launch>(part.work) && !std::holds_alternative<Assign>(part.work)) return;
        part.absorbed.insert(part.absorbed.end(), assign.absorbed.begin(), assign.absorbed.end());
        part.absorbed.push_back(assign.origin);
    }

    Graph& graph_;
    ExprPool& exprs_;
    std::vector<Node>& nodes_;
    std::vector<uint32_t>& users_;
    Ancestry ancestry_;

    // Of the scalar node in hand.
    std::map<BufferId, Expr> values_;
    std::vector<Effect> reads_;
    double instructions_ = 0;
};

}  // namespace

void forward_scalars(Graph& graph) {
    std::vector<uint32_t> users = plan::count_users(graph);
    for_each_body(graph.body, [&](Body& body) {
        Forwarder forwarder(graph, body.nodes, users);
        plan::Members rest;
        for (uint32_t node = 0; node < body.nodes.size(); ++node) {
            if (!forwarder.forward(node)) rest.push_back(node);
        }
        body.nodes = plan::take(body.nodes, rest);
    });
    refresh_conditionals(graph);
}

}  // namespace cgc::passes
