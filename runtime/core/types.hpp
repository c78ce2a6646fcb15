// Compares the types that callers give with the types that a graph declares.
#pragma once

#include <cgc/runtime.hpp>
#include <optional>
#include <string>

#include "runtime/format/image.hpp"

namespace cgc::core {

DataType data_type(const format::ElementType& type);

/// Empty unless `type` is one number.
std::optional<format::ScalarType> scalar_type(DataType type);

/// "float", "4 x unsigned char", "a type of 12 bytes".
std::string describe(DataType type);

/// An opaque type matches any other of its size.
bool compatible(DataType a, DataType b);

/// Empty if the value is out of range, or if a floating-point value would become an integer and lose a fraction.
std::optional<format::Scalar> convert_safely(format::Scalar value, format::ScalarType type);

}  // namespace cgc::core
