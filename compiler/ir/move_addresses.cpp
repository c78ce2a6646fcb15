#include "compiler/ir/move_addresses.hpp"

#include "compiler/ir/walk.hpp"

namespace cgc::ir {

void move_addresses(Graph& graph, const std::map<BufferId, Expr>& places) {
    ExprPool& exprs = graph.exprs;
    std::vector<Expr> moved(exprs.size());
    for (uint32_t id = 0; id < moved.size(); ++id) {  // Operands come before their users.
        ExprNode node = exprs[{id}];
        const bool is_offset = exprs.is_offset(node);
        for (int i = 0; i < format::operand_count(node.op, node.index); ++i)
            node.operands[i] = moved[node.operands[i].id];
        if (node.op == Op::address && places.contains(node.index))
            moved[id] = places.at(node.index);
        else if (node == exprs[{id}])
            moved[id] = {id};
        else
            moved[id] = is_offset ? exprs.offset(node.operands[0], exprs.convert(node.operands[1], ScalarType::i64))
                                  : exprs.rebuild(node);
    }
    const auto move = [&](Expr& value) { value = moved[value.id]; };
    for_each_node(graph.body, [&](Node& node) {
        for_each_operand(node, move);
        if (auto* launch = std::get_if<Launch>(&node.work)) {
            if (!launch->stand_ins) std::ranges::for_each(launch->grid, move);
        } else if (auto* copy = std::get_if<Copy>(&node.work)) {
            for (Expr* value : {&copy->destination, &copy->source, &copy->bytes}) move(*value);
        } else if (auto* fill = std::get_if<Fill>(&node.work)) {
            for (Expr* value : {&fill->destination, &fill->value}) move(*value);
        } else if (auto* call = std::get_if<ExternCall>(&node.work)) {
            for (Argument& argument : call->arguments) {
                for (Argument::Field& field : argument.fields) move(field.value);
            }
            std::ranges::for_each(call->bytes, move);
        }
    });
    for (Requirement& requirement : graph.requirements) move(requirement.condition);
}

}  // namespace cgc::ir
