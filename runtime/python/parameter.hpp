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

    /// Checks the type, the number of axes, and that it can be written if it must.
    void check(const Array& array) const;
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

}  // namespace cgc::python
