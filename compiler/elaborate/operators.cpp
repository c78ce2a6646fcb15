#include "compiler/elaborate/operators.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace cgc::elaborate {
namespace {

using ir::Interval;

Value boolean_value(Expr expr) { return {type_of(ScalarType::boolean), {expr}}; }

[[noreturn]] void reject_operands(std::string_view op, const Value& left, const Value& right, SourceRange range) {
    reject(range, fmt::format("'{}' can't be applied to '{}' and '{}'", op, left.type->spelling, right.type->spelling));
}

void require_fit(Builder& builder, Expr value, const Type& type, SourceRange range) {
    ir::ExprPool& exprs = builder.exprs;
    const Interval possible = exprs.range(value), allowed = Interval::of_type(type.scalar);
    if (allowed.contains(possible)) return;
    const auto limit = [&](ir::Wide bound) { return exprs.integer(static_cast<int64_t>(bound), exprs.type(value)); };
    Expr fits = builder.always;
    if (possible.low < allowed.low) fits = exprs.binary(Op::less_equal, limit(allowed.low), value);
    if (possible.high > allowed.high)
        fits = exprs.logical_and(fits, exprs.binary(Op::less_equal, value, limit(allowed.high)));
    builder.require(fits, range, [&] {
        return fmt::format("{} doesn't fit in '{}'", possible.is_point() ? to_string(possible.low) : "this value",
                           type.spelling);
    });
}

bool converts_implicitly(const Type& from, const Type& to) {
    if (&from == nullptr_type().get()) return true;
    if (from.points_to_const && !to.points_to_const) return false;
    if (to.element->kind == Type::Kind::void_type) return true;
    // An array stands for a pointer to its first element, and also for one to its first row.
    const Type* element = to.element.get();
    while (is_array(*element) && !same_type(*from.element, *element)) element = element->element.get();
    return same_type(*from.element, *element);
}

bool is_null_constant(const Builder& builder, const Value& value) {
    return is_integer(*value.type) && builder.exprs.as_integer(value.expr()) == 0;
}

struct Operator {
    std::string_view spelling;
    Op op;
    bool swaps = false;
    bool needs_integers = false;

    bool compares() const { return op >= Op::equal; }
};

Operator find_operator(std::string_view spelling) {
    static constexpr Operator table[] = {{"+", Op::add},
                                         {"-", Op::subtract},
                                         {"*", Op::multiply},
                                         {"<", Op::less},
                                         {"/", Op::divide},
                                         {"%", Op::remainder, false, true},
                                         {"<<", Op::shift_left, false, true},
                                         {">>", Op::shift_right, false, true},
                                         {"&", Op::bit_and, false, true},
                                         {"|", Op::bit_or, false, true},
                                         {"^", Op::bit_xor, false, true},
                                         {"==", Op::equal},
                                         {"!=", Op::not_equal},
                                         {"<=", Op::less_equal},
                                         {">", Op::less, true},
                                         {">=", Op::less_equal, true}};
    return *std::ranges::find(table, spelling, &Operator::spelling);
}

Value pointer_operation(Builder& builder, Operator op, const Value& left, const Value& right, SourceRange range) {
    ir::ExprPool& exprs = builder.exprs;
    const bool both = is_pointer(*left.type) && is_pointer(*right.type);
    if (op.compares()) {
        if (!both && !is_null_constant(builder, left) && !is_null_constant(builder, right))
            reject_operands(op.spelling, left, right, range);
        const Expr a = exprs.convert(left.expr(), ScalarType::u64), b = exprs.convert(right.expr(), ScalarType::u64);
        return boolean_value(compare_pointers(builder, op.op, op.swaps ? b : a, op.swaps ? a : b));
    }
    const bool is_reversed = op.op == Op::add && !is_pointer(*left.type);
    const Value &pointer = is_reversed ? right : left, &other = is_reversed ? left : right;
    if ((op.op != Op::add && op.op != Op::subtract) || !is_pointer(*pointer.type) || pointer.type->element->size == 0)
        reject_operands(op.spelling, left, right, range);
    const Expr size = exprs.integer(pointer.type->element->size);

    if (both && op.op == Op::subtract && same_type(*left.type->element, *right.type->element)) {
        const std::optional<ir::BufferOffset> a = exprs.split(left.expr()), b = exprs.split(right.expr());
        const Expr bytes = a && b && a->buffer == b->buffer ? exprs.binary(Op::subtract, a->offset, b->offset)
                                                            : exprs.binary(Op::subtract, left.expr(), right.expr());
        return {type_of(ScalarType::i64), {exprs.binary(Op::divide, exprs.convert(bytes, ScalarType::i64), size)}};
    }
    if (!is_integer(*other.type)) reject_operands(op.spelling, left, right, range);
    Expr bytes = exprs.binary(Op::multiply, exprs.convert(other.expr(), ScalarType::i64), size);
    if (op.op == Op::subtract) bytes = exprs.unary(Op::negate, bytes);
    return {pointer.type, {exprs.offset(pointer.expr(), bytes)}, {.read_only = pointer.shape.read_only}};
}

/// Refuses what C++ leaves undefined, as far as it is known before the device runs.
void check_integer_operation(Builder& builder, Op op, Expr left, Expr right, const Type& type, SourceRange range) {
    ir::ExprPool& exprs = builder.exprs;
    const Interval a = exprs.range(left), b = exprs.range(right);
    if (op == Op::divide || op == Op::remainder) {
        const Expr is_valid = exprs.binary(Op::not_equal, right, exprs.integer(0, type.scalar));
        builder.require_if_reached([&] { builder.require(is_valid, range, [] { return "division by zero"; }); });
    }
    if (op == Op::shift_left || op == Op::shift_right) {
        const Expr count = exprs.convert(right, ScalarType::u64);
        const Expr is_valid = exprs.binary(Op::less, count, exprs.integer(8 * type.size, ScalarType::u64));
        const auto message = [&] {
            return fmt::format("a shift of '{}' must be by 0 to {} bits", type.spelling, 8 * type.size - 1);
        };
        builder.require_if_reached([&] { builder.require(is_valid, range, message); });
    }
    const bool may_overflow = op == Op::add || op == Op::subtract || op == Op::multiply || op == Op::divide;
    if (!may_overflow || !format::is_signed(type.scalar) || !a.is_point() || !b.is_point()) return;
    const Interval exact = op == Op::add ? a + b : op == Op::subtract ? a - b : op == Op::multiply ? a * b : a / b;
    if (!Interval::of_type(type.scalar).contains(exact) && !builder.unevaluated)
        reject(range, fmt::format("overflow: the result doesn't fit in '{}'", type.spelling));
}

/// The 16-bit floating types compute in float.
Expr operand_of(Builder& builder, const Value& value, const TypeRef& type) {
    return builder.exprs.convert(builder.exprs.convert(value.expr(), type->scalar), promoted(type)->scalar);
}

Value ceil_div(Builder& builder, const Value& left, const Value& right, SourceRange range) {
    if (!is_integer(*left.type) || !is_integer(*right.type)) reject_operands("ceil_div", left, right, range);
    ir::ExprPool& exprs = builder.exprs;
    const TypeRef type = common_type(left.type, right.type);
    const Expr a = operand_of(builder, left, type), b = operand_of(builder, right, type);
    check_integer_operation(builder, Op::divide, a, b, *type, range);

    const Interval sum = exprs.range(a) + exprs.range(b);
    if (exprs.range(a).low >= 0 && exprs.range(b).low > 0 && Interval::of_type(type->scalar).contains(sum)) {
        const Expr slack = exprs.binary(Op::subtract, b, exprs.integer(1, type->scalar));
        return {type, {exprs.binary(Op::divide, exprs.binary(Op::add, a, slack), b)}};
    }
    const Expr nought = exprs.integer(0, type->scalar), rest = exprs.binary(Op::remainder, a, b);
    const Expr rounds_up = exprs.select(exprs.binary(Op::less, b, nought), exprs.binary(Op::less, rest, nought),
                                        exprs.binary(Op::less, nought, rest));
    return {type, {exprs.binary(Op::add, exprs.binary(Op::divide, a, b), exprs.convert(rounds_up, type->scalar))}};
}

/// The result type of the toolkit's functions that convert to and from its 16-bit types.
std::optional<ScalarType> find_conversion(std::string_view name) {
    if (name == "__float2half" || name == "__float2half_rn") return ScalarType::f16;
    if (name == "__float2bfloat16" || name == "__float2bfloat16_rn") return ScalarType::bf16;
    if (name == "__half2float" || name == "__bfloat162float") return ScalarType::f32;
    return std::nullopt;
}

/// How many arguments a function takes, or 0 if there is none of that name.
size_t arity(std::string_view name) {
    if (name == "min" || name == "max" || name == "ceil_div") return 2;
    if (find_conversion(name)) return 1;
    for (const std::string_view unary : {"abs", "labs", "llabs", "rsqrt", "isnan", "isinf", "isfinite"}) {
        if (name == unary) return 1;
    }
    const std::optional<uint32_t> index = find_math(name);
    return index ? format::math_function(*index)->arity : 0;
}

bool is_float_version(std::string_view name) {
    const std::string_view stem = name.substr(0, name.size() - 1);
    return name.ends_with('f') && (find_math(stem) || stem == "rsqrt");
}

Value floating_function(Builder& builder, std::string_view name, ScalarType type, const std::vector<Value>& arguments) {
    ir::ExprPool& exprs = builder.exprs;
    std::vector<Expr> operands;
    operands.reserve(arguments.size());
    for (const Value& argument : arguments) operands.push_back(exprs.convert(argument.expr(), type));
    const auto math = [&](std::string_view function) { return exprs.math(*find_math(function), operands); };
    const Expr infinity = exprs.constant(format::Scalar::from_double(type, HUGE_VAL));

    if (name == "isnan") return boolean_value(exprs.binary(Op::not_equal, operands[0], operands[0]));
    if (name == "isinf") return boolean_value(exprs.binary(Op::equal, math("fabs"), infinity));
    if (name == "isfinite") return boolean_value(exprs.binary(Op::less, math("fabs"), infinity));
    if (name == "rsqrt") return {type_of(type), {exprs.binary(Op::divide, exprs.integer(1, type), math("sqrt"))}};
    return {type_of(type), {math(name.ends_with("abs") ? "fabs" : name)}};
}

bool is_dim3_or_uint3(const Type& type) { return type.spelling == "dim3" || type.spelling == "uint3"; }

}  // namespace

Expr compare_pointers(Builder& builder, Op op, Expr left, Expr right) {
    ir::ExprPool& exprs = builder.exprs;
    const std::optional<ir::BufferOffset> a = exprs.split(left), b = exprs.split(right);
    if (a && b && a->buffer == b->buffer) return exprs.binary(op, a->offset, b->offset);
    // Only arrays that are both just read may overlap.
    const bool differ = a && b ? !(builder.buffer_of(left)->read_only && builder.buffer_of(right)->read_only)
                               : (a && exprs.as_integer(right) == 0) || (b && exprs.as_integer(left) == 0);
    if (differ && (op == Op::equal || op == Op::not_equal)) return exprs.boolean(op == Op::not_equal);
    return exprs.binary(op, left, right);
}

std::optional<uint32_t> find_math(std::string_view name) {
    for (uint32_t index = 0; format::math_function(index); ++index) {
        if (format::math_function(index)->name == name) return index;
    }
    return std::nullopt;
}

Value convert(Builder& builder, const Value& value, const TypeRef& type, SourceRange range, Conversion how) {
    ir::ExprPool& exprs = builder.exprs;
    const Type &from = *value.type, &to = *type;
    const bool is_cast = how == Conversion::cast;
    if (is_pointer(to)) {
        if (is_pointer(from) && (is_cast || converts_implicitly(from, to)))
            return {type, value.leaves, {.read_only = value.shape.read_only}};
        if (is_null_constant(builder, value) || (is_cast && is_integer(from)))
            return {type, {exprs.convert(value.expr(), ScalarType::u64)}};
    } else if (same_type(from, to) || (is_dim3_or_uint3(from) && is_dim3_or_uint3(to))) {
        return {type, value.leaves};
    } else if (is_scalar(to) && is_scalar(from)) {
        if (is_cast || (!to.is_enum && !from.is_scoped_enum)) {
            if (how == Conversion::checked && is_integer(from) && is_integer(to) && to.scalar != ScalarType::boolean)
                require_fit(builder, value.expr(), to, range);
            return {type, {exprs.convert(value.expr(), to.scalar)}};
        }
    } else if (is_scalar(to) && is_pointer(from)) {
        const Expr null = exprs.integer(0, ScalarType::u64);
        if (to.scalar == ScalarType::boolean)
            return {type, {compare_pointers(builder, Op::not_equal, value.expr(), null)}};
        if (is_cast && is_integer(to) && to.size == from.size) return {type, {exprs.convert(value.expr(), to.scalar)}};
    } else if (to.spelling == "dim3" && is_arithmetic(from)) {
        const Expr one = exprs.integer(1, ScalarType::u32);
        return {type, {convert(builder, value, type_of(ScalarType::u32), range, Conversion::checked).expr(), one, one}};
    } else if (is_cast && to.kind == Type::Kind::void_type) {
        return {type};
    }
    reject(range, fmt::format("can't convert '{}' to '{}'", from.spelling, to.spelling));
}

Expr truth(Builder& builder, const Value& value, SourceRange range) {
    if (is_arithmetic(*value.type)) return builder.exprs.convert(value.expr(), ScalarType::boolean);
    return convert(builder, value, type_of(ScalarType::boolean), range).expr();
}

Expr to_index(Builder& builder, const Value& value, SourceRange range, std::string_view what) {
    if (!is_integer(*value.type))
        reject(range, fmt::format("{} must be an integer, not '{}'", what, value.type->spelling));
    return builder.exprs.convert(value.expr(), ScalarType::i64);
}

Value apply_unary(Builder& builder, std::string_view op, const Value& operand, SourceRange range) {
    ir::ExprPool& exprs = builder.exprs;
    if (op == "!") return boolean_value(exprs.logical_not(truth(builder, operand, range)));
    if (op == "~" ? !is_integer(*operand.type) : !is_arithmetic(*operand.type))
        reject(range, fmt::format("'{}' can't be applied to '{}'", op, operand.type->spelling));
    const TypeRef type = common_type(operand.type, operand.type);
    Expr value = operand_of(builder, operand, type);
    if (op == "-" && is_integer(*type))
        check_integer_operation(builder, Op::subtract, exprs.integer(0, type->scalar), value, *type, range);
    if (op != "+") value = exprs.unary(op == "-" ? Op::negate : Op::bit_not, value);
    return {type, {exprs.convert(value, type->scalar)}};
}

Value apply_binary(Builder& builder, std::string_view op, const Value& left, const Value& right, SourceRange range) {
    ir::ExprPool& exprs = builder.exprs;
    const Operator found = find_operator(op);
    if (is_pointer(*left.type) || is_pointer(*right.type)) return pointer_operation(builder, found, left, right, range);

    const auto suits = found.needs_integers ? is_integer : is_arithmetic;
    const bool compares_enums = found.compares() && left.type->is_enum && same_type(*left.type, *right.type);
    if (!compares_enums && (!suits(*left.type) || !suits(*right.type))) reject_operands(op, left, right, range);

    const bool shifts = found.op == Op::shift_left || found.op == Op::shift_right;
    const TypeRef type = shifts ? promoted(left.type) : common_type(left.type, right.type);
    const Expr a = operand_of(builder, left, type),
               b = operand_of(builder, right, shifts ? promoted(right.type) : type);
    if (found.compares()) return boolean_value(exprs.binary(found.op, found.swaps ? b : a, found.swaps ? a : b));
    if (is_integer(*type)) check_integer_operation(builder, found.op, a, b, *type, range);
    return {type, {exprs.convert(exprs.binary(found.op, a, b), type->scalar)}};
}

Value apply_conditional(Builder& builder, Expr condition, const Value& if_true, const Value& if_false,
                        SourceRange range) {
    const Type &a = *if_true.type, &b = *if_false.type;
    TypeRef type = if_true.type;
    if (is_pointer(b) && (!is_pointer(a) || type == nullptr_type() || b.points_to_const)) type = if_false.type;
    if (is_arithmetic(a) && is_arithmetic(b) && !same_type(a, b)) type = common_type(if_true.type, if_false.type);
    Value result = convert(builder, if_true, type, range);
    const Value other = convert(builder, if_false, type, range);
    if (const std::optional<int64_t> decided = builder.exprs.as_integer(condition))
        return *decided != 0 ? Value{type, result.leaves, if_true.shape} : Value{type, other.leaves, if_false.shape};

    for (size_t i = 0; i < result.leaves.size(); ++i)
        result.leaves[i] = builder.choose(condition, result.leaves[i], other.leaves[i]);
    result.shape = if_true.type == nullptr_type() ? if_false.shape : if_true.shape;
    if (if_true.shape.row != if_false.shape.row) result.shape = {};
    if (if_true.shape.length != if_false.shape.length) result.shape.length.reset();
    result.shape.read_only = if_true.shape.read_only || if_false.shape.read_only;
    return result;
}

bool is_function(std::string_view name) { return arity(name) != 0 || is_float_version(name); }

Value apply_function(Builder& builder, std::string_view name, const std::vector<Value>& arguments, SourceRange range) {
    ir::ExprPool& exprs = builder.exprs;
    const bool on_floats = arity(name) == 0;
    const std::string_view stem = on_floats ? name.substr(0, name.size() - 1) : name;
    if (arguments.size() != arity(stem))
        reject(range, fmt::format("'{}' takes {}, not {}", name, counted(arity(stem), "argument"), arguments.size()));
    bool has_double = false;
    for (const Value& argument : arguments) {
        if (!is_arithmetic(*argument.type))
            reject(range, fmt::format("'{}' can't be applied to '{}'", name, argument.type->spelling));
        has_double |= promoted(argument.type)->scalar != ScalarType::f32;
    }

    if (const std::optional<ScalarType> type = find_conversion(name))
        return {type_of(*type), {exprs.convert(exprs.convert(arguments[0].expr(), ScalarType::f32), *type)}};
    if (name == "ceil_div") return ceil_div(builder, arguments[0], arguments[1], range);
    if (name == "min" || name == "max") {
        const TypeRef type = common_type(arguments[0].type, arguments[1].type);
        const Expr result = exprs.binary(name == "min" ? Op::min : Op::max, operand_of(builder, arguments[0], type),
                                         operand_of(builder, arguments[1], type));
        return {type, {exprs.convert(result, type->scalar)}};
    }
    if (stem.ends_with("abs") && stem != "fabs" && is_integer(*arguments[0].type)) {
        const TypeRef type = stem == "abs" ? promoted(arguments[0].type) : type_of(ScalarType::i64);
        const Expr value = operand_of(builder, arguments[0], type);
        return {
            type,
            {format::is_signed(type->scalar) ? exprs.binary(Op::max, value, exprs.unary(Op::negate, value)) : value}};
    }
    return floating_function(builder, stem, has_double && !on_floats ? ScalarType::f64 : ScalarType::f32, arguments);
}

}  // namespace cgc::elaborate
