// The formulas of `set` and `expect`: C expressions on 64-bit integers and doubles.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "tools/cgc/arrays/array.hpp"

namespace cgc::test {

/// Parameters by name. Sizes and scalars are arrays of one element.
using Values = std::map<std::string, arrays::Array>;

/// Gives an i64 or an f64 for the element at a flat index.
using Formula = std::function<format::Scalar(int64_t index)>;

/// A formula, or a list of them in braces, for elements `first` to `last` of an array of this shape.
/// It refers to `now` and `old`, which must outlive it.
Formula parse_formula(const std::string& text, const Values& now, const Values& old, const arrays::Shape& shape = {},
                      int64_t first = 0, int64_t last = 1);

format::Scalar convert(format::Scalar value, format::ScalarType type);

/// Of a name such as "float", "int" or "uint8".
format::ScalarType scalar_type_named(const std::string& name);

/// With a vector type's lanes, or the values that a struct is viewed as, as one more dimension.
arrays::Shape value_shape(const arrays::Array& array);

}  // namespace cgc::test
