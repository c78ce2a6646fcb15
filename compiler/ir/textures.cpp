#include "compiler/ir/textures.hpp"

namespace cgc::ir {

std::vector<TextureView> textures_passed(Graph& graph, const Launch& launch,
                                         std::span<const kernels::ArgumentBytes> handles) {
    ExprPool& exprs = graph.exprs;
    std::vector<Expr> pending;
    for (const kernels::ArgumentBytes& bytes : handles) {
        if (bytes.argument >= launch.arguments.size()) return {};
        const std::vector<Argument::Field>& fields = launch.arguments[bytes.argument].fields;
        const auto field = std::ranges::find(fields, bytes.offset, &Argument::Field::offset);
        if (field == fields.end()) return {};
        pending.push_back(field->value);
    }
    std::vector<TextureView> views;
    for (std::set<Expr> seen; !pending.empty();) {
        const Expr value = pending.back();
        pending.pop_back();
        if (!seen.insert(value).second || exprs.as_integer(value) == 0) continue;
        const ExprNode node = exprs[value];
        const auto [first, second, third] = node.operands;
        if (node.op == Op::select) {
            pending.insert(pending.end(), {second, third});
            continue;
        }
        const std::optional<BufferOffset> start = node.op == Op::texture ? exprs.split(first) : std::nullopt;
        if (!start) return {};
        views.push_back({*start, second, exprs.as_integer(third) == 0});
    }
    return views;
}

}  // namespace cgc::ir
