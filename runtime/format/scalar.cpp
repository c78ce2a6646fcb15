#include "runtime/format/scalar.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace cgc::format {
namespace {

struct TypeFacts {
    std::string_view spelling;
    int size;
    bool is_signed;
    int fraction_bits;  // 0 for integers
};

constexpr TypeFacts type_facts[] = {{"bool", 1, false, 0},           {"signed char", 1, true, 0},
                                    {"unsigned char", 1, false, 0},  {"short", 2, true, 0},
                                    {"unsigned short", 2, false, 0}, {"int", 4, true, 0},
                                    {"unsigned int", 4, false, 0},   {"long", 8, true, 0},
                                    {"unsigned long", 8, false, 0},  {"__half", 2, true, 10},
                                    {"__nv_bfloat16", 2, true, 7},   {"float", 4, true, 23},
                                    {"double", 8, true, 52}};

const TypeFacts& facts(ScalarType type) { return type_facts[static_cast<size_t>(type)]; }

/// Rounds to nearest even in a 16-bit format.
uint64_t encode_short_float(double value, int fraction_bits) {
    const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
    const uint64_t infinity = 0x7fff >> fraction_bits << fraction_bits;
    if (std::isnan(value)) return 0x7fff;
    if (std::isinf(value)) return sign | infinity;
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
    const auto significand =
        static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | std::min(infinity, (static_cast<uint64_t>(exponent + bias - 1) << fraction_bits) + significand);
}

double decode_short_float(uint64_t bits, int fraction_bits) {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const int exponent = static_cast<int>((bits & 0x7fff) >> fraction_bits);
    const int fraction = static_cast<int>(bits & ((1U << fraction_bits) - 1));
    double magnitude = fraction != 0 ? NAN : INFINITY;
    if (exponent <= 2 * bias) {
        const int significand = fraction + (exponent != 0 ? 1 << fraction_bits : 0);
        magnitude = std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
    }
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

Scalar convert(Scalar value, ScalarType type) {
    if (is_floating(value.type)) return Scalar::from_double(type, value.as_double());
    if (value.type == ScalarType::u64 && is_floating(type)) {
        // Going through double would round twice.
        return Scalar::from_double(
            type, type == ScalarType::f32 ? static_cast<float>(value.bits) : static_cast<double>(value.bits));
    }
    return Scalar::from_integer(type, value.as_integer());
}

bool less(Scalar a, Scalar b) {
    if (is_floating(a.type)) return a.as_double() < b.as_double();
    return is_signed(a.type) ? a.as_integer() < b.as_integer() : a.bits < b.bits;
}

bool equal(Scalar a, Scalar b) { return is_floating(a.type) ? a.as_double() == b.as_double() : a.bits == b.bits; }

/// Double has over twice float's precision, so rounding its result again gives float's own result.
double floating_result(Op op, double a, double b) {
    switch (op) {
        case Op::negate: return -a;
        case Op::add: return a + b;
        case Op::subtract: return a - b;
        case Op::multiply: return a * b;
        case Op::divide: return a / b;
        case Op::remainder: return std::fmod(a, b);
        case Op::min: return std::fmin(a, b);
        case Op::max: return std::fmax(a, b);
        default: return 0;
    }
}

uint64_t integer_result(Op op, Scalar a, Scalar b) {
    const bool is_signed_type = is_signed(a.type);
    switch (op) {
        case Op::negate: return -a.bits;
        case Op::bit_not: return a.type == ScalarType::boolean ? a.bits ^ 1 : ~a.bits;
        case Op::add: return a.bits + b.bits;
        case Op::subtract: return a.bits - b.bits;
        case Op::multiply: return a.bits * b.bits;
        case Op::divide:
            if (b.bits == 0) return 0;
            if (!is_signed_type) return a.bits / b.bits;
            return b.as_integer() == -1 ? -a.bits : a.as_integer() / b.as_integer();
        case Op::remainder:
            if (b.bits == 0) return 0;
            if (!is_signed_type) return a.bits % b.bits;
            return b.as_integer() == -1 ? 0 : a.as_integer() % b.as_integer();
        case Op::shift_left: return b.bits < 64 ? a.bits << b.bits : 0;
        case Op::shift_right:
            if (is_signed_type) return a.as_integer() >> std::min<uint64_t>(b.bits, 63);
            return b.bits < 64 ? a.bits >> b.bits : 0;
        case Op::bit_and: return a.bits & b.bits;
        case Op::bit_or: return a.bits | b.bits;
        case Op::bit_xor: return a.bits ^ b.bits;
        case Op::min: return less(b, a) ? b.bits : a.bits;
        case Op::max: return less(a, b) ? b.bits : a.bits;
        default: return 0;
    }
}

#define CGC_MATH(name, arity, ...)                                                                                 \
    MathFunction {                                                                                                 \
        #name, arity,                                                                                              \
            [](double a, [[maybe_unused]] double b, [[maybe_unused]] double c) { return std::name(__VA_ARGS__); }, \
            [](float a, [[maybe_unused]] float b, [[maybe_unused]] float c) { return std::name(__VA_ARGS__); }     \
    }

// Files hold positions in this table: only append.
constexpr MathFunction math_functions[] = {
    CGC_MATH(fabs, 1, a),         CGC_MATH(sqrt, 1, a),         CGC_MATH(cbrt, 1, a),     CGC_MATH(exp, 1, a),
    CGC_MATH(exp2, 1, a),         CGC_MATH(expm1, 1, a),        CGC_MATH(log, 1, a),      CGC_MATH(log2, 1, a),
    CGC_MATH(log10, 1, a),        CGC_MATH(log1p, 1, a),        CGC_MATH(sin, 1, a),      CGC_MATH(cos, 1, a),
    CGC_MATH(tan, 1, a),          CGC_MATH(asin, 1, a),         CGC_MATH(acos, 1, a),     CGC_MATH(atan, 1, a),
    CGC_MATH(sinh, 1, a),         CGC_MATH(cosh, 1, a),         CGC_MATH(tanh, 1, a),     CGC_MATH(asinh, 1, a),
    CGC_MATH(acosh, 1, a),        CGC_MATH(atanh, 1, a),        CGC_MATH(erf, 1, a),      CGC_MATH(erfc, 1, a),
    CGC_MATH(tgamma, 1, a),       CGC_MATH(lgamma, 1, a),       CGC_MATH(floor, 1, a),    CGC_MATH(ceil, 1, a),
    CGC_MATH(trunc, 1, a),        CGC_MATH(round, 1, a),        CGC_MATH(rint, 1, a),     CGC_MATH(nearbyint, 1, a),
    CGC_MATH(pow, 2, a, b),       CGC_MATH(atan2, 2, a, b),     CGC_MATH(hypot, 2, a, b), CGC_MATH(fmod, 2, a, b),
    CGC_MATH(remainder, 2, a, b), CGC_MATH(fmin, 2, a, b),      CGC_MATH(fmax, 2, a, b),  CGC_MATH(fdim, 2, a, b),
    CGC_MATH(copysign, 2, a, b),  CGC_MATH(nextafter, 2, a, b), CGC_MATH(fma, 3, a, b, c)};

#undef CGC_MATH

Scalar apply_math(const MathFunction& function, ScalarType type, const std::array<Scalar, 3>& operands) {
    const double a = operands[0].as_double(), b = operands[1].as_double(), c = operands[2].as_double();
    return Scalar::from_double(type,
                               type == ScalarType::f64 ? function.on_doubles(a, b, c) : function.on_floats(a, b, c));
}

}  // namespace

int size_of(ScalarType type) { return facts(type).size; }
bool is_floating(ScalarType type) { return facts(type).fraction_bits != 0; }
bool is_signed(ScalarType type) { return facts(type).is_signed; }
std::string_view spelling(ScalarType type) { return facts(type).spelling; }

Scalar Scalar::from_integer(ScalarType type, int64_t value) {
    if (type == ScalarType::f32) return from_double(type, static_cast<float>(value));
    if (is_floating(type)) return from_double(type, static_cast<double>(value));
    if (type == ScalarType::boolean) return {type, value != 0};
    const int unused = 64 - 8 * size_of(type);
    const uint64_t shifted = static_cast<uint64_t>(value) << unused;
    return {type, is_signed(type) ? static_cast<uint64_t>(static_cast<int64_t>(shifted) >> unused) : shifted >> unused};
}

Scalar Scalar::from_double(ScalarType type, double value) {
    if (type == ScalarType::f64) return {type, std::bit_cast<uint64_t>(value)};
    if (type == ScalarType::f32) return {type, std::bit_cast<uint32_t>(static_cast<float>(value))};
    if (is_floating(type)) return {type, encode_short_float(value, facts(type).fraction_bits)};
    if (type == ScalarType::boolean) return {type, value != 0};
    if (std::isnan(value)) return {type, 0};
    const int magnitude_bits = 8 * size_of(type) - (is_signed(type) ? 1 : 0);
    const uint64_t largest = std::numeric_limits<uint64_t>::max() >> (64 - magnitude_bits);
    const double limit = std::ldexp(1.0, magnitude_bits);
    if (value >= limit) return {type, largest};
    if (!is_signed(type)) return {type, value > 0 ? static_cast<uint64_t>(value) : 0};
    return {type, value <= -limit ? ~largest : static_cast<uint64_t>(static_cast<int64_t>(value))};
}

Scalar Scalar::from_bytes(ScalarType type, const void* bytes) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes, size_of(type));
    return is_floating(type) ? Scalar{type, bits} : from_integer(type, static_cast<int64_t>(bits));
}

double Scalar::as_double() const {
    if (type == ScalarType::f64) return std::bit_cast<double>(bits);
    if (type == ScalarType::f32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (is_floating(type)) return decode_short_float(bits, facts(type).fraction_bits);
    return is_signed(type) ? static_cast<double>(as_integer()) : static_cast<double>(bits);
}

const MathFunction* math_function(uint32_t index) {
    return index < std::size(math_functions) ? &math_functions[index] : nullptr;
}

int operand_count(Op op, uint32_t index) {
    if (op == Op::math) return math_function(index)->arity;
    if (op == Op::select || op == Op::texture) return 3;
    if (op >= Op::add) return 2;
    return op >= Op::load ? 1 : 0;
}

Scalar apply(Op op, uint32_t index, ScalarType result, const std::array<Scalar, 3>& operands) {
    const auto& [a, b, c] = operands;
    switch (op) {
        case Op::convert: return convert(a, result);
        case Op::bitcast: return Scalar::from_bytes(result, &a.bits);
        case Op::equal: return {result, equal(a, b)};
        case Op::not_equal: return {result, !equal(a, b)};
        case Op::less: return {result, less(a, b)};
        case Op::less_equal: return {result, less(a, b) || equal(a, b)};
        case Op::select: return a.bits != 0 ? b : c;
        case Op::math: return apply_math(*math_function(index), result, operands);
        default:
            if (is_floating(result))
                return Scalar::from_double(result, floating_result(op, a.as_double(), b.as_double()));
            return Scalar::from_integer(result, static_cast<int64_t>(integer_result(op, a, b)));
    }
}

}  // namespace cgc::format
