// An array on the host whose element type is known only at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/format/image.hpp"
#include "runtime/format/tolerance.hpp"

namespace cgc::arrays {

using Shape = std::vector<int64_t>;

int64_t element_count(const Shape& shape);
/// "[1080][1920]", or "a single element".
std::string describe(const Shape& shape);

/// Dense and row-major. Its "values" are the lanes of its elements, or for a struct its bytes.
struct Array {
    format::ElementType type;
    Shape shape;
    std::vector<std::byte> bytes;

    static Array zeros(const format::ElementType& type, const Shape& shape);
    /// Never zero: floating-point values lie in (0, 1], integers from 1 to 100, and a struct's words are such floats.
    static Array random(const format::ElementType& type, const Shape& shape, uint64_t seed);

    format::ScalarType value_type() const { return type.scalar.value_or(format::ScalarType::u8); }
    size_t value_count() const { return bytes.size() / format::size_of(value_type()); }
    format::Scalar value(size_t index) const;
    void set_value(size_t index, format::Scalar value);
};

/// The shortest text that reads back as the same value.
std::string to_text(format::Scalar value);

/// Of the values that aren't NaN.
struct Statistics {
    std::optional<format::Scalar> least;
    std::optional<format::Scalar> most;
    double mean = 0;
    size_t nans = 0;
};
Statistics statistics(const Array& array);

constexpr size_t shown_values = 8;
/// "float[4][3]  min 0  max 11  mean 5.5  {0, 1, 2, …}".
std::string summary(const Array& array);

struct Difference {
    size_t count = 0;
    size_t first = 0;  ///< A value's index.
};
/// The values that don't agree, in two arrays of one type and shape.
std::optional<Difference> compare(const Array& found, const Array& expected, double tolerance);

}  // namespace cgc::arrays
