// C++'s conversions, operators and mathematical functions, on values.
#pragma once

#include "compiler/elaborate/builder.hpp"

namespace cgc::elaborate {

enum class Conversion {
    implicit,
    checked,  ///< Implicit, and an integer must keep its value: for arguments, and within braces.
    cast,
};

Value convert(Builder& builder, const Value& value, const TypeRef& type, SourceRange range,
              Conversion how = Conversion::implicit);
/// A value as a condition.
Expr truth(Builder& builder, const Value& value, SourceRange range);
/// An integer as an i64. `what` names it if it is something else.
Expr to_index(Builder& builder, const Value& value, SourceRange range, std::string_view what);

/// `+`, `-`, `!` or `~`.
Value apply_unary(Builder& builder, std::string_view op, const Value& operand, SourceRange range);
/// Any binary operator but `&&`, `||` and the comma.
Value apply_binary(Builder& builder, std::string_view op, const Value& left, const Value& right, SourceRange range);
/// The result of `?:`, given both sides.
Value apply_conditional(Builder& builder, Expr condition, const Value& if_true, const Value& if_false,
                        SourceRange range);

/// Pointers into known buffers often compare at compile time.
Expr compare_pointers(Builder& builder, Op op, Expr left, Expr right);

/// The index in `format::math_function` of the double version's name.
std::optional<uint32_t> find_math(std::string_view name);
/// Whether `name` is `min`, `max`, `ceil_div` or a function of `<cmath>`.
bool is_function(std::string_view name);
Value apply_function(Builder& builder, std::string_view name, const std::vector<Value>& arguments, SourceRange range);

}  // namespace cgc::elaborate
