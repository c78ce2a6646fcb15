#include "runtime/python/parameter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "runtime/core/types.hpp"

namespace cgc::python {
namespace {

using dlpack::Code;
using format::Scalar;
using format::ScalarType;

dlpack::Type dlpack_type(ScalarType type) {
    const Code code = type == ScalarType::boolean ? Code::Bool
                      : type == ScalarType::bf16  ? Code::Bfloat
                      : format::is_floating(type) ? Code::Float
                      : format::is_signed(type)   ? Code::Int
                                                  : Code::UInt;
    return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * format::size_of(type)), 1};
}

template <class Extents>
std::string shape_text(const Extents& shape) {
    return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string described(nb::handle value) { return nb::inst_name(value).c_str(); }

/// Takes whatever has `__index__` or `__float__`, such as NumPy's scalars.
Scalar number_from(nb::handle value, const format::ElementType& type) {
    std::optional<Scalar> number;
    if (!PyFloat_Check(value.ptr()) && PyIndex_Check(value.ptr())) {
        const nb::object integer = nb::steal(PyNumber_Index(value.ptr()));
        PyErr_Clear();
        if (int64_t small = 0; integer.is_valid() && nb::try_cast(integer, small)) {
            number = Scalar::from_integer(ScalarType::i64, small);
        } else if (uint64_t large = 0; integer.is_valid() && nb::try_cast(integer, large)) {
            number = Scalar{ScalarType::u64, large};
        } else if (integer.is_valid() && !format::is_floating(*type.scalar)) {
            throw BadArgument(fmt::format("has type {}, which can't hold {}", type.name, nb::str(value).c_str()));
        }
    }
    if (!number) {
        const double real = PyFloat_AsDouble(value.ptr());
        if (real == -1 && PyErr_Occurred()) {
            PyErr_Clear();
            throw BadArgument("must be a number, not " + described(value));
        }
        number = Scalar::from_double(ScalarType::f64, real);
    }
    if (const auto converted = core::convert_safely(*number, *type.scalar)) return *converted;
    throw BadArgument(fmt::format("has type {}, which can't hold {}", type.name, nb::str(value).c_str()));
}

std::string vector_bytes(nb::handle value, const format::ElementType& type) {
    nb::object lanes = nb::borrow(value);
    if (nb::isinstance(value, nb::module_::import_("numbers").attr("Complex"))) {
        lanes = nb::make_tuple(value.attr("real"), value.attr("imag"));
    }
    if (!PySequence_Check(lanes.ptr()) || PySequence_Size(lanes.ptr()) != type.lanes) {
        PyErr_Clear();
        throw BadArgument(fmt::format("has type {}, so it must be a sequence of {} numbers", type.name, type.lanes));
    }
    std::string bytes(type.size, '\0');
    const size_t size = format::size_of(*type.scalar);
    for (size_t lane = 0; lane < type.lanes; ++lane) {
        const uint64_t bits = number_from(nb::object(lanes[lane]), type).bits;
        std::memcpy(&bytes[lane * size], &bits, size);
    }
    return bytes;
}

std::string struct_bytes(nb::handle value, const format::ElementType& type) {
    if (PyObject_CheckBuffer(value.ptr())) {
        const nb::bytes bytes(value);
        if (bytes.size() == type.size) return {bytes.c_str(), bytes.size()};
    }
    throw BadArgument(fmt::format("has type {}, so it must be {} bytes: a ctypes.Structure, a NumPy record or bytes",
                                  type.name, type.size));
}

}  // namespace

Parameter::Parameter(const format::DeclaredParameter& declared, const std::vector<format::DeclaredParameter>& all)
    : DeclaredParameter(declared), keyword(interned(name.c_str())) {
    if (type.scalar) lane_ = dlpack_type(*type.scalar);
    const auto position_of = [&](const std::string& size) {
        const auto found = std::ranges::find(all, size, &DeclaredParameter::name);
        return found == all.end() ? -1 : static_cast<int>(found - all.begin());
    };
    for (const std::string& size : extents) extent_sizes.push_back(position_of(size));
    if (list_length) length_size = position_of(*list_length);
}

std::string Parameter::declaration() const {
    std::string text = type.name;
    for (const std::string& extent : extents) text += fmt::format("[{}]", extent.empty() ? "…" : extent);
    return text;
}

bool Parameter::is_complex_of(dlpack::Type given) const {
    return given.code == static_cast<uint8_t>(Code::Complex) && lane_.code == static_cast<uint8_t>(Code::Float) &&
           type.lanes == 2 && given.bits == 2 * lane_.bits;
}

int64_t Parameter::element_axis(dlpack::Type given) const {
    if (type.scalar) {
        if (given == lane_) return type.lanes == 1 ? 0 : type.lanes;
        if (is_complex_of(given)) return 0;
        throw BadArgument(
            fmt::format("must have dtype {} for its type {}, not {}", type_name(lane_), type.name, type_name(given)));
    }
    const uint32_t size = given.bits * given.lanes / 8;
    if (size == 0 || type.size % size != 0) {
        throw BadArgument(fmt::format("has {}-byte elements of type {}, which {} can't make up", type.size, type.name,
                                      type_name(given)));
    }
    return size == type.size ? 0 : type.size / size;
}

void Parameter::check(const Array& array) const {
    const int64_t last = element_axis(array.type);
    std::span<const int64_t> shape(array.shape.data(), array.shape.size());
    const bool has_last = last != 0 ? !shape.empty() && shape.back() == last
                                    : !type.scalar && shape.size() > extents.size() && shape.back() == 1;
    if (has_last) shape = shape.first(shape.size() - 1);
    const bool is_one_element = extents.empty() && shape.size() == 1 && shape[0] == 1;
    if (extents.size() == 1 && (last == 0 || has_last)) return;
    if (extents.size() == 1) {
        throw BadArgument(fmt::format("is {}, so its last axis must have length {}, but its shape is {}", declaration(),
                                      last, shape_text(array.shape)));
    }
    if ((last != 0 && !has_last) || (shape.size() != extents.size() && !is_one_element)) {
        const size_t axes = extents.size() + (last != 0);
        throw BadArgument(fmt::format(
            "is {}, so it must have {} {}{}, but its shape is {}", declaration(), axes, axes == 1 ? "axis" : "axes",
            last != 0 ? fmt::format(", the last of length {}", last) : "", shape_text(array.shape)));
    }
}

bool Parameter::flattens(const Array& array) const {
    return extents.size() == 1 && array.shape.size() != (element_axis(array.type) != 0 ? 2 : 1);
}

int64_t Parameter::extent(const Array& array, size_t axis) const {
    return extents.size() == 1 ? static_cast<int64_t>(array.bytes / type.size) : array.shape[axis];
}

void Parameter::check_shape(const Array& array, const std::vector<int64_t>& expected, bool may_be_longer) const {
    for (size_t axis = 0; axis < expected.size(); ++axis) {
        const int64_t given = extent(array, axis);
        if (given == expected[axis] || (axis == 0 && may_be_longer && given > expected[0])) continue;
        if (flattens(array)) {
            throw BadArgument(
                fmt::format("must have {} elements, but its shape is {}", expected[0], shape_text(array.shape)));
        }
        Integers wanted = array.shape;
        std::ranges::copy(expected, wanted.begin());
        throw BadArgument(fmt::format("must have shape {}, not {}", shape_text(wanted), shape_text(array.shape)));
    }
}

std::pair<std::string, nb::tuple> Parameter::layout(const std::vector<int64_t>& declared, bool prefer_complex) const {
    dlpack::Type given = type.scalar ? lane_ : dlpack_type(ScalarType::u8);
    const dlpack::Type complex{static_cast<uint8_t>(Code::Complex), static_cast<uint8_t>(2 * lane_.bits), 1};
    if (prefer_complex && lane_.bits >= 32 && is_complex_of(complex)) given = complex;
    nb::list shape;
    for (const int64_t extent : declared) shape.append(extent);
    if (const int64_t last = element_axis(given)) shape.append(last);
    return {type_name(given), nb::tuple(shape)};
}

int64_t Parameter::size_from(nb::handle value) const {
    if (!PyIndex_Check(value.ptr())) throw BadArgument("is a size, so it must be an integer, not " + described(value));
    const int64_t size = number_from(value, type).as_integer();
    if (size < 0) throw BadArgument(fmt::format("is a size, so it can't be {}", size));
    return size;
}

void Parameter::set_scalar(Graph& graph, nb::handle value) const {
    if (type.scalar && type.lanes == 1) {
        const uint64_t bits = number_from(value, type).bits;
        return graph.set_bytes(name, &bits, type.size);
    }
    const std::string bytes = type.scalar ? vector_bytes(value, type) : struct_bytes(value, type);
    graph.set_bytes(name, bytes.data(), bytes.size());
}

nb::object python_value(const format::ElementType& type, std::span<const std::byte> bytes) {
    if (!type.scalar) return nb::bytes(bytes.data(), bytes.size());
    nb::list lanes;
    for (size_t i = 0; i < type.lanes; ++i) {
        const Scalar lane = Scalar::from_bytes(*type.scalar, &bytes[i * format::size_of(*type.scalar)]);
        lanes.append(format::is_floating(lane.type) ? nb::cast(lane.as_double())
                     : format::is_signed(lane.type) ? nb::cast(lane.as_integer())
                                                    : nb::cast(lane.bits));
    }
    if (type.lanes == 1) return lanes[0];
    return std::move(lanes);
}

}  // namespace cgc::python
