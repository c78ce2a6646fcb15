#include "tools/cgc/arrays/array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace cgc::arrays {

using format::Scalar;
using format::ScalarType;

int64_t element_count(const Shape& shape) {
    int64_t count = 1;
    for (const int64_t extent : shape) count *= extent;
    return count;
}

std::string describe(const Shape& shape) {
    return shape.empty() ? "a single element" : fmt::format("[{}]", fmt::join(shape, "]["));
}

Array Array::zeros(const format::ElementType& type, const Shape& shape) {
    return {type, shape, std::vector<std::byte>(element_count(shape) * type.size)};
}

Array Array::random(const format::ElementType& type, const Shape& shape, uint64_t seed) {
    Array array = zeros(type, shape);
    if (!type.scalar && type.size % sizeof(float) == 0) array.type.scalar = ScalarType::f32;
    const ScalarType values = array.value_type();
    std::mt19937_64 generator(seed);
    for (size_t index = 0, count = array.value_count(); index < count; ++index) {
        const uint64_t bits = generator();
        array.set_value(index, format::is_floating(values)
                                   ? Scalar::from_double(values, static_cast<double>(bits % 65536 + 1) / 65536)
                                   : Scalar::from_integer(values, static_cast<int64_t>(bits % 100 + 1)));
    }
    array.type = type;
    return array;
}

Scalar Array::value(size_t index) const {
    return Scalar::from_bytes(value_type(), &bytes[index * format::size_of(value_type())]);
}

void Array::set_value(size_t index, Scalar value) {
    const size_t size = format::size_of(value_type());
    std::memcpy(&bytes[index * size], &value.bits, size);
}

std::string to_text(Scalar value) {
    if (value.type == ScalarType::f64) return fmt::to_string(value.as_double());
    if (format::is_floating(value.type)) return fmt::to_string(static_cast<float>(value.as_double()));
    return format::is_signed(value.type) ? fmt::to_string(value.as_integer()) : fmt::to_string(value.bits);
}

Statistics statistics(const Array& array) {
    Statistics result;
    const size_t count = array.value_count();
    for (size_t index = 0; index < count; ++index) {
        const Scalar value = array.value(index);
        const double number = value.as_double();
        if (std::isnan(number)) {
            ++result.nans;
            continue;
        }
        if (!result.least || number < result.least->as_double()) result.least = value;
        if (!result.most || number > result.most->as_double()) result.most = value;
        result.mean += number;
    }
    if (result.least) result.mean /= static_cast<double>(count - result.nans);
    return result;
}

std::string summary(const Array& array) {
    const size_t count = array.value_count();
    std::string text = array.type.name + (array.shape.empty() ? "" : describe(array.shape));
    if (!array.type.scalar) return fmt::format("{}  {} bytes", text, count);
    if (array.shape.empty() && count == 1) return text + "  " + to_text(array.value(0));

    if (count > shown_values) {
        const auto [least, most, mean, nans] = statistics(array);
        if (least) text += fmt::format("  min {}  max {}  mean {:.6g}", to_text(*least), to_text(*most), mean);
        if (nans != 0) text += fmt::format("  {} NaN", nans);
    }
    std::vector<std::string> first(std::min(count, shown_values));
    for (size_t index = 0; index < first.size(); ++index) first[index] = to_text(array.value(index));
    return fmt::format("{}  {{{}{}}}", text, fmt::join(first, ", "), count > shown_values ? ", ..." : "");
}

std::optional<Difference> compare(const Array& found, const Array& expected, double tolerance) {
    if (found.bytes.empty() || std::memcmp(found.bytes.data(), expected.bytes.data(), found.bytes.size()) == 0)
        return std::nullopt;
    Difference difference;
    for (size_t index = found.value_count(); index-- > 0;) {
        if (!agree(found.value(index), expected.value(index), tolerance)) difference = {difference.count + 1, index};
    }
    return difference.count == 0 ? std::nullopt : std::optional(difference);
}

}  // namespace cgc::arrays
