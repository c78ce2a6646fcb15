#include "runtime/core/types.hpp"

#include <cmath>

namespace cgc::core {
namespace {

using format::ScalarType;

DataType::Kind kind_of(ScalarType type) {
    if (type == ScalarType::boolean) return DataType::Kind::boolean;
    if (type == ScalarType::bf16) return DataType::Kind::bfloat;
    if (format::is_floating(type)) return DataType::Kind::floating;
    return format::is_signed(type) ? DataType::Kind::signed_integer : DataType::Kind::unsigned_integer;
}

}  // namespace

DataType data_type(const format::ElementType& type) {
    if (!type.scalar) return {DataType::Kind::opaque, type.size};
    return {kind_of(*type.scalar), type.size, type.lanes};
}

std::optional<ScalarType> scalar_type(DataType type) {
    for (uint8_t i = 0; type.lanes == 1 && ScalarType{i} <= ScalarType::f64; ++i) {
        const ScalarType candidate{i};
        if (kind_of(candidate) == type.kind && static_cast<uint32_t>(format::size_of(candidate)) == type.size) {
            return candidate;
        }
    }
    return {};
}

std::string describe(DataType type) {
    const auto lane = type.lanes == 0 ? std::nullopt : scalar_type({type.kind, type.size / type.lanes});
    if (!lane) return "a type of " + std::to_string(type.size) + " bytes";
    return (type.lanes == 1 ? "" : std::to_string(type.lanes) + " x ") + std::string(format::spelling(*lane));
}

bool compatible(DataType a, DataType b) {
    if (a.size != b.size) return false;
    return a.kind == DataType::Kind::opaque || b.kind == DataType::Kind::opaque ||
           (a.kind == b.kind && a.lanes == b.lanes);
}

std::optional<format::Scalar> convert_safely(format::Scalar value, ScalarType type) {
    if (value.type == type) return value;
    const auto result = format::apply(format::Op::convert, 0, type, {value});
    const bool kept = format::is_floating(type) ? std::isinf(result.as_double()) == std::isinf(value.as_double())
                                                : result.as_double() == value.as_double() &&
                                                      (format::is_floating(value.type) || result.bits == value.bits);
    return kept ? std::optional(result) : std::nullopt;
}

}  // namespace cgc::core
