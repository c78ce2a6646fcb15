#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"

namespace cgc::elaborate {
namespace {

/// A long chain of operators on device values is computed in parts of about this many operations.
constexpr uint32_t longest_chain = 256;

bool is_step(const Node& node) {
    if (node.kind != Kind::prefix) return node.kind == Kind::postfix;
    const std::string_view op = syntax::Unary(node).op.text;
    return op == "++" || op == "--";
}

}  // namespace

bool assigns(const Node& node) {
    return node.kind == Kind::assignment || is_step(node) || std::ranges::any_of(node.children, assigns);
}

bool has_effects(const Node& node) {
    if (node.kind == Kind::call && !is_function(syntax::Call(node).callee.text)) return true;
    return node.kind == Kind::assignment || is_step(node) || std::ranges::any_of(node.children, has_effects);
}

Place Elaborator::place(const Node& node, bool for_address) {
    // The parser counts brackets, but operators of different precedence nest too.
    const ScopedValue depth(expression_depth_, expression_depth_ + 1);
    if (expression_depth_ > 2 * syntax::nesting_limit)
        throw LimitReached{{range(node), "nesting is deeper than the limit of 256 levels"}};
    const ScopedValue full(full_expression_, full_expression_ ? full_expression_ : &node);
    if (runs_on_host(node)) return Place::of(host_value(node));
    if (is_macro_use(node)) {
        std::optional<Place> result;
        std::optional<Value> folded = expand(node, [&](const Node& tree) { result = place(tree, for_address); });
        return folded ? Place::of(std::move(*folded)) : std::move(*result);
    }
    if (is_host_expression(node)) return Place::of(host_value(node));
    switch (node.kind) {
        case Kind::name: return name(node);
        case Kind::number:
        case Kind::character: return Place::of(literal(exprs_, node, range(node)));
        case Kind::subscript: return subscript(syntax::Subscript(node), for_address);
        case Kind::member: {
            const syntax::Member member(node);
            const std::optional<Snapshot> before =
                has_effects(member.object) ? std::optional(snapshot()) : std::nullopt;
            try {
                const Place object = member.op.text == "." ? place(member.object)
                                                           : dereference(evaluate(member.object), exprs_.integer(0),
                                                                         range(member.object));
                return variables().field(object, member.name.text, range(member.name));
            } catch (const OnlyForHost&) {
                if (before) restore(*before);
                return Place::of(host_value(node));
            }
        }
        case Kind::prefix:
            if (const syntax::Unary unary(node); unary.op.text == "*")
                return dereference(evaluate(unary.operand), exprs_.integer(0), range(node));
            return Place::of(is_step(node) ? assign(node, true) : prefix(node));
        case Kind::postfix:
        case Kind::assignment: return Place::of(assign(node, true));
        case Kind::binary: return Place::of(binary(syntax::Binary(node)));
        case Kind::conditional: return Place::of(conditional(node));
        case Kind::call: return Place::of(call(syntax::Call(node)));
        case Kind::cast: {
            const syntax::Cast cast(node);
            const TypeRef type = resolve_type(cast.type);
            return Place::of(convert(builder_, evaluate(cast.operand), type, range(node), Conversion::cast));
        }
        case Kind::measure: return Place::of(measure(node));
        case Kind::construct: {
            const syntax::Construct written(node);
            return Place::of(initialise(written.braces, resolve_type(written.type), Conversion::checked));
        }
        case Kind::reduce: return Place::of(reduce(node));
        case Kind::string:
            reject(range(node), "a string can only be the message of 'require', or an argument of a host function");
        default: reject(range(node), "these braces need a type before them, as in 'dim3{4, 4}'");
    }
}

void Elaborator::discard(const Node& node) {
    const ScopedValue full(full_expression_, full_expression_ ? full_expression_ : &node);
    if (runs_on_host(node)) return host_statement(node);
    if (is_macro_use(node)) {
        const LooseExpression& expansion = expansion_of(node);
        if (!expansion.parsed.errors.empty() || expansion.text.find("__assert_fail") != std::string::npos)
            return host_statement(node);
        expand(node, [&](const Node& tree) { discard(tree); });
    } else if (is_host_expression(node)) {
        host_statement(node);
    } else if (node.kind == Kind::assignment || is_step(node)) {
        assign(node, false);
    } else if (node.kind == Kind::binary && syntax::Binary(node).is_comma()) {
        const syntax::Binary commas(node);
        discard(commas.first());
        for (const auto& comma : commas.operations()) discard(comma.right);
    } else if (node.kind != Kind::call || !call_statement(syntax::Call(node))) {
        place(node);
    }
}

void Elaborator::unevaluated(const std::function<void()>& action) {
    const Builder::Checkpoint checkpoint = builder_.checkpoint();
    const ScopedValue cells(variables().cells, copy_cells());
    const ScopedValue flag(builder_.unevaluated, true);
    action();
    builder_.roll_back(checkpoint);
}

Place Elaborator::subscript(const syntax::Subscript& node, bool for_address) {
    const Place array = place(node.array);
    const bool is_whole = is_array(*array.type);
    const Value pointer = is_whole ? Value{} : variables().read(array, range(node.array));
    const Expr position = index(node.index, "an index");

    const std::optional<Expr> length = is_whole ? exprs_.integer(array.type->count) : pointer.shape.length;
    if (length && !builder_.unevaluated) {
        const ir::Wide most = exprs_.range(*length).high;
        const ir::Interval possible = exprs_.range(position);
        if (possible.intersect({0, for_address ? most : most - 1}).empty()) {
            const std::string which = possible.is_point() ? "index " + to_string(possible.low) : "this index";
            reject(range(node.index), fmt::format("{} is out of bounds: the extent of '{}' is {}{}", which,
                                                  node.array.text, exprs_.as_integer(*length) ? "" : "at most ", most));
        }
    }
    return is_whole ? variables().element(array, position) : dereference(pointer, position, range(node.array));
}

Place Elaborator::dereference(Value pointer, Expr index, SourceRange where) {
    if (!is_pointer(*pointer.type) || pointer.type->element->size == 0)
        reject(where, fmt::format("this is '{}', not an array or a pointer to an element", pointer.type->spelling));
    pointer = for_device(std::move(pointer));
    Shape& shape = pointer.shape;
    const Expr stride =
        exprs_.binary(Op::multiply, product(exprs_, shape.row), exprs_.integer(pointer.type->element->size));
    pointer.leaves = {exprs_.offset(pointer.expr(), exprs_.binary(Op::multiply, index, stride))};
    if (shape.row.empty()) return Place::at(std::move(pointer));
    shape.length = shape.row.front();
    shape.row.erase(shape.row.begin());
    return Place::of(std::move(pointer));
}

Value Elaborator::prefix(const Node& node) {
    count_step();
    const auto [op, operand] = syntax::Unary(node);
    if (op.text != "&") return apply_unary(builder_, op.text, evaluate(operand), range(node));
    Value pointer = variables().address(place(operand, true), range(operand));
    pointer.shape = {.read_only = pointer.shape.read_only};
    return pointer;
}

Value Elaborator::binary(const syntax::Binary& node) {
    if (node.is_comma()) {
        for (const auto& comma : node.operations()) discard(comma.left);
        return evaluate(node.last());
    }
    Value result = evaluate(node.first());
    for (const syntax::Binary::Operation& operation : node.operations()) {
        count_step();
        const std::string_view op = operation.op.text;
        if (op == "&&" || op == "||") {
            Expr left = truth(builder_, result, range(operation.left)), right = exprs_.boolean(op == "||");
            const Action go_on = [&] {
                right = condition(operation.right);
                return falls_through();
            };
            const Action stop = [&] { return falls_through(); };
            branch(left, true, range(operation.left), op == "&&" ? go_on : stop, op == "&&" ? stop : go_on);
            result = {type_of(ScalarType::boolean),
                      {op == "&&" ? exprs_.logical_and(left, right) : exprs_.logical_or(left, right)}};
        } else {
            if (has_effects(operation.right)) host_space_.stabilise(result.leaves);
            Value right = evaluate(operation.right);
            if (host_ && is_pointer(*result.type) && is_pointer(*right.type))
                std::tie(result.leaves[0], right.leaves[0]) =
                    host_space_.comparable(host_memory(), result.expr(), right.expr());
            result = apply_binary(builder_, op, result, right, range(operation.op));
        }
        if (exprs_.device_size(result.expr()) > longest_chain) host_space_.stabilise(result.leaves);
    }
    return result;
}

Value Elaborator::conditional(const Node& node) {
    count_step();
    const syntax::Conditional choice(node);
    Expr decision = condition(choice.condition);
    std::array<Value, 2> sides;
    const auto side = [&](size_t which) -> Action {
        return [&, which] {
            sides[which] = evaluate(which == 0 ? choice.if_true : choice.if_false);
            return falls_through();
        };
    };
    if (exprs_.as_integer(decision)) unevaluated(side(decision == builder_.always ? 1 : 0));
    branch(decision, true, range(choice.condition), side(0), side(1));
    return apply_conditional(builder_, decision, sides[0], sides[1], range(node));
}

Value Elaborator::measure(const Node& node) {
    const syntax::Measure written(node);
    const bool is_size = written.keyword.text == "sizeof";
    Node as_name{Kind::name, written.operand.begin, written.operand.text};
    const bool is_type = written.operand.kind == Kind::type && !variables().find(as_name.text);
    TypeRef type;
    Expr count = exprs_.integer(1);
    if (is_type && (module().find_type(substitute(written.operand)) ||
                    as_name.text.find_first_of("<* ") != std::string_view::npos)) {
        type = resolve_type(written.operand);
    } else {
        const Node& operand = written.operand.kind == Kind::type ? as_name : written.operand;
        // As a value, an array of the host's would be a pointer.
        const LooseExpression* expansion = is_macro_use(operand) ? &expansion_of(operand) : nullptr;
        const bool is_hosts = [&] {
            const ScopedValue inside(expansion_, expansion ? range(operand) : expansion_);
            return expansion ? expansion->parsed.errors.empty() && is_host_expression(expansion->parsed.tree)
                             : is_host_expression(operand);
        }();
        if (is_hosts) return host_measure(node);
        unevaluated([&] {
            const Place found = place(operand);
            const Shape shape = is_pointer(*found.type) ? variables().contents(found, range(node)).shape : Shape{};
            type = shape.length ? found.type->element : found.type;
            if (shape.length) count = exprs_.binary(Op::multiply, *shape.length, product(exprs_, shape.row));
        });
    }
    if (type->size == 0) reject(range(written.operand), fmt::format("'{}' has no size", type->spelling));
    const Expr result =
        is_size ? exprs_.binary(Op::multiply, count, exprs_.integer(type->size)) : exprs_.integer(type->alignment);
    return {type_of(ScalarType::u64), {exprs_.convert(result, ScalarType::u64)}};
}

void Elaborator::store(const Place& target, const Value& value, const Node& where) {
    if (is_array(*target.type) || (target.in == Place::In::value && target.whole.shape.length))
        reject(range(where), "an array can't be assigned or swapped, but a pointer to it can");
    if (target.in == Place::In::variable && !target.is_const && !target.offset) {
        const std::vector<Expr>& row = variables().all()[target.variable].shape.row;
        if (!row.empty() && row != value.shape.row)
            reject(range(where), "this points to rows, and the new value doesn't point to rows of the same extents");
    }
    variables().write(target, convert(builder_, value, target.type, range(where)), range(where));
}

Value Elaborator::assign(const Node& node, bool is_used) {
    count_step();
    const bool has_value = node.kind == Kind::assignment;
    const Node& left = has_value ? syntax::Assignment(node).target : syntax::Unary(node).operand;
    const Node& token = has_value ? syntax::Assignment(node).op : syntax::Unary(node).op;
    const std::string_view op = token.text.substr(0, token.text.size() - 1);
    const Node* right = has_value ? &syntax::Assignment(node).value : nullptr;
    const bool has_braces = right && right->kind == Kind::braces && op.empty();

    // As in C++17, the right side comes first.
    Value value =
        right && !has_braces ? evaluate(*right) : Value{type_of(ScalarType::i32), {exprs_.integer(1, ScalarType::i32)}};
    if (has_effects(left)) host_space_.stabilise(value.leaves);
    const Place target = place(left);
    if (has_braces) value = initialise(*right, target.type, Conversion::checked);

    Value old;
    if (!op.empty()) {
        old = variables().read(target, range(left));
        if (is_used && node.kind == Kind::postfix) host_space_.stabilise(old.leaves);
        value = apply_binary(builder_, op, old, value, range(token));
    }
    if (!is_array(*target.type)) {
        Shape shape = std::move(value.shape);
        value = convert(builder_, value, target.type, range(right ? *right : node));
        value.shape = {std::nullopt, std::move(shape.row), shape.read_only};
    }
    if (is_used && node.kind != Kind::postfix) host_space_.stabilise(value.leaves);
    store(target, value, left);
    if (node.kind == Kind::postfix) return old;
    value.shape.row.clear();
    return value;
}

}  // namespace cgc::elaborate
