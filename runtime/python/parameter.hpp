// What Python values each parameter of a graph takes.
#pragma once

#include <cgc/runtime.hpp>

#include "runtime/format/compilation.hpp"
#include "runtime/python/array.hpp"

namespace cgc::python {

/// Its checks throw BadArgument.
struct Parameter : format::DeclaredParameter {
    Parameter(const format::DeclaredParameter& declared, const std::vector<format::DeclaredParameter>& all);

    bool is_size() const { return kind < format::ParameterKind::scalar; }
    bool is_array() const { return kind >= format::ParameterKind::in; }
    bool is_written() const { return kind >= format::ParameterKind::out; }

    /// Checks the type and the number of axes. The next three take an array that has passed.
    void check(const Array& array) const;
    /// A parameter of one dimension takes the elements of an array with any number of axes.
    bool flattens(const Array& array) const;
    int64_t extent(const Array& array, size_t axis) const;
    /// `expected` is the declared shape at the present sizes. With `may_be_longer`, the first axis may exceed it.
    void check_shape(const Array& array, const std::vector<int64_t>& expected, bool may_be_longer) const;
    /// The dtype of an array for this parameter, and its shape, which may have one more axis than `declared`.
    std::pair<std::string, nb::tuple> layout(const std::vector<int64_t>& declared, bool prefer_complex) const;

    int64_t size_from(nb::handle value) const;
    void set_scalar(Graph& graph, nb::handle value) const;

    nb::handle keyword;
    /// For each extent, the position of the size that stands alone there, or -1.
    std::vector<int> extent_sizes;
    int length_size = -1;  ///< The same for a list's length.

private:
    /// The length of the axis that makes up one element from the array's, or 0 if they are elements already.
    int64_t element_axis(dlpack::Type given) const;
    bool is_complex_of(dlpack::Type given) const;
    std::string declaration() const;

    dlpack::Type lane_{};
};

/// A scalar's bytes as `set_scalar` takes them: a number, a list of lanes, or bytes for a struct.
nb::object python_value(const format::ElementType& type, std::span<const std::byte> bytes);

}  // namespace cgc::python
