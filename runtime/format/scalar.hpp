// Scalar arithmetic, shared by the compiler's constant folder and the runtime so that they can't disagree.
// The enumerators' values are stored in .cgb files: only append.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cgc::format {

/// Pointers are u64.
enum class ScalarType : uint8_t { boolean, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64 };

enum class Op : uint8_t {
    // Leaves.
    constant,   ///< `immediate` holds the bits.
    parameter,  ///< Bytes of the scalar or bounded size `index`, from byte `immediate`.
    address,    ///< The first byte of buffer `index`.
    condition,  ///< The handle of conditional node `index`.
    load,       ///< Device memory at the first operand. Only in the compiler: never in a file.
    // One operand.
    convert,  ///< C++'s conversion. Floating to integer saturates, and NaN gives 0, as on the device.
    bitcast,
    negate,
    bit_not,
    // Two operands of the result's type; a shift's count may have any integer type. `bit_*` also take booleans.
    add,
    subtract,
    multiply,
    divide,
    remainder,
    shift_left,
    shift_right,
    bit_and,
    bit_or,
    bit_xor,
    min,
    max,
    // Two operands of one type, giving a boolean.
    equal,
    not_equal,
    less,
    less_equal,
    /// `a ? b : c`. Only the chosen operand is evaluated on the device.
    select,
    /// The `<cmath>` function `math_function(index)`, on f32 or f64 operands of the result's type.
    math,
    /// The u64 handle of a texture object, which the device makes: see texture.hpp. It covers the second operand's
    /// i64 count of bytes from the first. The third is 0 for a linear texture, else `pitch << 32 | width`.
    texture,
};

/// Integers are sign- or zero-extended to 64 bits; floating-point values are their bit pattern, zero-extended.
struct Scalar {
    ScalarType type = ScalarType::i32;
    uint64_t bits = 0;

    /// `value`, wrapped or rounded to `type`.
    static Scalar from_integer(ScalarType type, int64_t value);
    static Scalar from_double(ScalarType type, double value);
    /// Reads `size_of(type)` little-endian bytes.
    static Scalar from_bytes(ScalarType type, const void* bytes);

    int64_t as_integer() const { return static_cast<int64_t>(bits); }
    double as_double() const;
    bool operator==(const Scalar&) const = default;
};

int size_of(ScalarType type);
bool is_floating(ScalarType type);
bool is_signed(ScalarType type);
/// "int", "unsigned char", "float", "__half"…: valid in CUDA C++ with no include but cuda_fp16.h and cuda_bf16.h.
std::string_view spelling(ScalarType type);

struct MathFunction {
    std::string_view name;  ///< The double version: "sqrt".
    int arity;
    double (*on_doubles)(double, double, double);
    float (*on_floats)(float, float, float);
};
/// Null past the end of the table.
const MathFunction* math_function(uint32_t index);

int operand_count(Op op, uint32_t index);

/// Applies an operation that isn't a leaf or a texture. It is total: integers wrap, dividing by zero gives 0, and an
/// oversized shift gives 0 or -1. The compiler turns those cases into errors or requirements where they matter.
Scalar apply(Op op, uint32_t index, ScalarType result, const std::array<Scalar, 3>& operands);

}  // namespace cgc::format
