// Host code's own memory doesn't exist when the graph runs. Its addresses may still be passed round, as in a struct
// that both sides use, but nothing may follow one.
#include <fmt/format.h>

#include <unordered_map>

#include "compiler/ir/host_code.hpp"
#include "compiler/ir/pointers.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/passes/passes.hpp"

namespace cgc::passes {
namespace {

using namespace ir;

class HostAddresses {
public:
    explicit HostAddresses(const Graph& graph) : graph_(graph), exprs_(graph.exprs) {
        for (uint32_t id = 0; id < exprs_.size() && !are_any_; ++id) are_any_ = is_host_address({id});
        if (!are_any_) return;
        for_each_node(graph.body, [&](const Node& node) {
            const auto* assign = std::get_if<Assign>(&node.work);
            for (size_t i = 0; assign && i < assign->stores.size(); ++i) {
                const auto [pointer, value] = assign->stores[i];
                if (exprs_.type(value) != ScalarType::u64) continue;
                if (const std::optional<BufferId> slot = slot_at(graph, pointer)) slot_values_[*slot].push_back(value);
            }
        });
    }

    bool is_followed_by(const Node& node) {
        if (!are_any_) return false;
        bool is_followed = false;
        const auto follow = [&](Expr pointer) { is_followed |= may_be(pointer); };
        for_each_operand(node, [&](Expr operand) {
            for (const Op op : {Op::load, Op::texture}) {
                for (const Expr use : exprs_.find(operand, op)) follow(exprs_[use].operands[0]);
            }
        });
        if (const auto* assign = std::get_if<Assign>(&node.work)) {
            for (const Assign::Store& store : assign->stores) follow(store.pointer);
        } else if (const auto* copy = std::get_if<Copy>(&node.work)) {
            follow(copy->source);
            follow(copy->destination);
        } else if (const auto* fill = std::get_if<Fill>(&node.work)) {
            follow(fill->destination);
        } else if (const auto* call = std::get_if<ExternCall>(&node.work)) {
            for (size_t i = 0; i < call->arguments.size(); ++i) {
                if (graph_.externs[call->index].parameters[i].kind >= format::ParameterKind::in)
                    follow(call->arguments[i].fields.front().value);
            }
        } else if (const auto* launch = std::get_if<Launch>(&node.work)) {
            for (const Touch& touch : launch->footprint->touches) {
                for (const kernels::ArgumentBytes& bytes : touch.access->provenance.arguments) {
                    if (touch.buffer || bytes.argument >= launch->arguments.size()) continue;
                    for (const auto& [offset, value] : launch->arguments[bytes.argument].fields) {
                        if (offset >= bytes.offset && offset - bytes.offset < bytes.size) follow(value);
                    }
                }
            }
        }
        return is_followed;
    }

private:
    bool is_host_address(Expr value) const {
        const ExprNode node = exprs_[value];
        return node.op == Op::constant && node.type == ScalarType::u64 &&
               (node.immediate & host_address_mask) == host_address_tag;
    }

    bool may_be(Expr pointer) {
        std::set<Expr> seen;
        for (std::vector<Expr> pending{pointer}; !pending.empty();) {
            const Expr next = pending.back();
            pending.pop_back();
            if (exprs_.type(next) != ScalarType::u64 || cleared_.contains(next) || !seen.insert(next).second) continue;
            if (is_host_address(next)) return true;
            const ExprNode node = exprs_[next];
            const auto [a, b, c] = node.operands;
            if (node.op == Op::select) pending.insert(pending.end(), {b, c});
            if (node.op == Op::add) pending.insert(pending.end(), {a, b});
            if (const std::optional<BufferId> slot = node.op == Op::load ? slot_at(graph_, a) : std::nullopt)
                std::ranges::copy(slot_values_[*slot], std::back_inserter(pending));
        }
        cleared_.merge(seen);
        return false;
    }

    const Graph& graph_;
    const ExprPool& exprs_;
    bool are_any_ = false;
    std::unordered_map<BufferId, std::vector<Expr>> slot_values_;
    std::set<Expr> cleared_;
};

}  // namespace

void check_host_addresses(const Graph& graph, Diagnostics& diagnostics) {
    HostAddresses addresses(graph);
    for_each_node(graph.body, [&](const Node& node) {
        if (!addresses.is_followed_by(node)) return;
        const bool is_kernel = std::holds_alternative<Launch>(node.work);
        diagnostics.report(
            {node.origin.range,
             fmt::format("{} follows a pointer to host memory, which is freed or which the device can't reach; use "
                         "device or managed memory",
                         is_kernel ? fmt::format("'{}'", node.origin.name) : "this")});
    });
}

}  // namespace cgc::passes
