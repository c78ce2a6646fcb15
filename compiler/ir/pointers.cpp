#include "compiler/ir/pointers.hpp"

#include <set>
#include <tuple>
#include <utility>

#include "compiler/ir/walk.hpp"

namespace cgc::ir {

bool Targets::merge(const Targets& other) {
    const auto before = std::tuple(buffers.size(), is_unknown, may_be_inside);
    buffers.insert(other.buffers.begin(), other.buffers.end());
    is_unknown |= other.is_unknown;
    may_be_inside |= other.may_be_inside;
    return before != std::tuple(buffers.size(), is_unknown, may_be_inside);
}

std::optional<BufferId> slot_at(const Graph& graph, Expr pointer) {
    ExprNode node = graph.exprs[pointer];
    if (node.op == Op::add) node = graph.exprs[node.operands[0]];
    const bool is_slot = node.op == Op::address && graph.buffers[node.index].kind == BufferKind::slot;
    return is_slot ? std::optional(node.index) : std::nullopt;
}

Pointers::Pointers(const Graph& graph) : graph_(graph) {
    std::vector<std::pair<BufferId, Expr>> stores;
    for_each_node(graph.body, [&](const Node& node) {
        if (const auto* assign = std::get_if<Assign>(&node.work)) {
            for (const auto& [pointer, value] : assign->stores) {
                if (const std::optional<BufferId> slot = slot_at(graph, pointer)) stores.emplace_back(*slot, value);
            }
        }
        const auto* launch = std::get_if<Launch>(&node.work);
        if (launch && launch->reduction) slots_[launch->reduction->result].is_unknown = true;
    });
    for (bool grew = true; std::exchange(grew, false);) {
        for (const auto& [slot, value] : stores) {
            const Targets stored = targets(value);
            grew |= slots_[slot].merge(stored);
        }
    }
}

Targets Pointers::targets(Expr pointer) const { return walk(pointer, true); }

/// Not recursive, since an unrolled loop can make a chain of any length.
Targets Pointers::walk(Expr root, bool is_root_pointer) const {
    Targets found;
    std::set<std::pair<Expr, bool>> seen;
    for (std::vector<std::pair<Expr, bool>> pending{{root, is_root_pointer}}; !pending.empty();) {
        const auto [value, is_pointer] = pending.back();
        pending.pop_back();
        const ExprNode node = graph_.exprs[value];
        if (node.type == ScalarType::boolean || (!is_pointer && !graph_.exprs.has(value, Op::address))) continue;
        if (!seen.emplace(value, is_pointer).second) continue;
        if (node.op == Op::address) {
            found.buffers.insert(node.index);
        } else if (node.op == Op::constant) {
            found.is_unknown |= is_pointer && node.immediate != 0;
        } else if (node.op == Op::load && slot_at(graph_, node.operands[0])) {
            const auto slot = slots_.find(*slot_at(graph_, node.operands[0]));
            if (slot != slots_.end())
                found.merge({slot->second.buffers, is_pointer && slot->second.is_unknown, slot->second.may_be_inside});
        } else if (node.op <= Op::load) {
            found.is_unknown |= is_pointer;
        } else if (node.op == Op::texture) {
            found.may_be_inside |= is_pointer;
            pending.emplace_back(node.operands[0], is_pointer);
        } else {
            const bool is_offset = graph_.exprs.is_offset(node);
            // Arithmetic on numbers may make any address.
            found.is_unknown |= is_pointer && !is_offset && node.op != Op::select;
            found.may_be_inside |= is_pointer && is_offset;
            for (int i = 0; i < format::operand_count(node.op, node.index); ++i) {
                pending.emplace_back(node.operands[i], is_pointer && !(is_offset && i == 1));
            }
        }
    }
    return found;
}

Targets Pointers::addresses_in(Expr value) const { return {walk(value, false).buffers}; }

Targets Pointers::observed() const {
    const ExprPool& exprs = graph_.exprs;
    Targets found;
    for (uint32_t id = 0; id < exprs.size(); ++id) {
        const ExprNode node = exprs[{id}];
        if (node.op <= Op::load || node.op == Op::select || node.op == Op::texture ||
            exprs.type(node.operands[0]) != ScalarType::u64)
            continue;
        Targets operands;
        for (int i = exprs.is_offset(node) ? 1 : 0; i < format::operand_count(node.op, node.index); ++i)
            operands.merge(addresses_in(node.operands[i]));
        // Places in one buffer relate in the same way wherever it lies.
        const bool is_relative = node.type == ScalarType::boolean || node.op == Op::subtract;
        if (!is_relative || operands.buffers.size() > 1) found.merge(operands);
    }
    return found;
}

}  // namespace cgc::ir
