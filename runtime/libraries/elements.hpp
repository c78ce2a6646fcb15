// The types of the externs' elements, on the host.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "runtime/format/scalar.hpp"

namespace cgc::libraries {

template <format::ScalarType Type>
struct Float16 {
    explicit Float16(double value) : bits(format::Scalar::from_double(Type, value).bits) {}
    explicit operator double() const { return format::Scalar{Type, bits}.as_double(); }

    uint16_t bits;
};

using Half = Float16<format::ScalarType::f16>;
using Bfloat = Float16<format::ScalarType::bf16>;

/// FP8, with so many bits of exponent and of mantissa. Externs only read these.
struct E4m3 {
    uint8_t bits;
};
struct E5m2 {
    uint8_t bits;
};

/// "f32" for float.
template <class T>
std::string suffix() {
    if (std::is_same_v<T, Bfloat>) return "bf16";
    if (std::is_same_v<T, E4m3>) return "e4m3";
    if (std::is_same_v<T, E5m2>) return "e5m2";
    return (!std::is_integral_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u") + std::to_string(8 * sizeof(T));
}

}  // namespace cgc::libraries
