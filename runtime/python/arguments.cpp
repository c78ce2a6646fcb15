#include "runtime/python/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgc::python {
namespace {

using format::ParameterKind;

bool same_text(nb::handle a, nb::handle b) { return PyUnicode_Compare(a.ptr(), b.ptr()) == 0; }

}  // namespace

void Argument::make_members(const Parameter& list, size_t count) {
    members = std::vector<Member>(count);
    for (size_t i = 0; i < count; ++i) members[i].name = format::member_name(list.name, i);
}

Arguments::Arguments(const std::string& graph, const std::vector<Parameter>& parameters, Integers fixed_sizes)
    : parameters(parameters), sizes(std::move(fixed_sizes)), graph_(graph), given_(parameters.size()) {}

void Arguments::refuse(const std::string& reason) const { throw ArgumentError(fmt::format("{}: {}", graph_, reason)); }

void Arguments::refuse(const BadArgument& fault) const { refuse(fmt::format("'{}' {}", subject, fault.what())); }

void Arguments::match(nb::handle positional, nb::handle keywords) {
    size_t next = 0;
    for (const nb::handle value : nb::borrow<nb::tuple>(positional)) {
        while (next < parameters.size() && parameters[next].is_size()) ++next;
        if (next == parameters.size()) refuse("there are too many positional arguments; sizes go by keyword");
        if (!value.is_none()) given_[next].value = nb::borrow(value);
        ++next;
    }
    PyObject *keyword = nullptr, *value = nullptr;
    for (Py_ssize_t at = 0; keywords.is_valid() && PyDict_Next(keywords.ptr(), &at, &keyword, &value);) {
        nb::object& place = place_of(keyword);
        if (place.is_valid()) refuse(fmt::format("'{}' is given twice", nb::str(nb::handle(keyword)).c_str()));
        if (value != Py_None) place = nb::borrow(value);
    }
    read_lists();
}

nb::object& Arguments::place_of(nb::handle keyword) {
    static const nb::handle stream_name = interned("stream"), like_name = interned("like");
    auto found = std::ranges::find_if(parameters, [&](const Parameter& p) { return p.keyword.is(keyword); });
    if (found == parameters.end()) {
        found = std::ranges::find_if(parameters, [&](const Parameter& p) { return same_text(p.keyword, keyword); });
    }
    if (found != parameters.end()) return given_[found - parameters.begin()].value;
    if (same_text(keyword, stream_name)) return stream;
    if (same_text(keyword, like_name)) return like;
    std::string names;
    for (const Parameter& parameter : parameters) names += (names.empty() ? "; it has " : ", ") + parameter.name;
    refuse(fmt::format("there is no parameter '{}'{}", nb::str(keyword).c_str(), names));
}

void Arguments::read_lists() {
    for_each([&](size_t, const Parameter& parameter, Argument& argument) {
        if (!parameter.list_length) return;
        if (!argument.value.is_valid() && parameter.kind != ParameterKind::out) throw BadArgument("is missing");
        if (!argument.value.is_valid()) return;
        if (!PyList_Check(argument.value.ptr()) && !PyTuple_Check(argument.value.ptr())) {
            throw BadArgument(
                fmt::format("must be a list or a tuple of arrays, not {}", nb::inst_name(argument.value).c_str()));
        }
        const nb::tuple items(argument.value);
        if (items.empty()) throw BadArgument("is an empty list");
        argument.make_members(parameter, items.size());
        for (size_t i = 0; i < items.size(); ++i) {
            if (!items[i].is_none()) argument.members[i].value = items[i];
        }
    });
}

bool Arguments::may_be_longer(const Parameter& array) const {
    const int size = array.extent_sizes.empty() ? -1 : array.extent_sizes.front();
    return size >= 0 && parameters[size].kind == ParameterKind::bounded_size && is_given(size);
}

int64_t Arguments::alignment(uint32_t usual) const {
    const uint64_t bits = address_bits_ | usual;
    return static_cast<int64_t>(bits & -bits);
}

void Arguments::read(Stream used_on) {
    read_named_sizes();
    for_each([&](size_t, const Parameter& parameter, const Argument& argument) {
        if (parameter.length_size < 0 || argument.members.empty()) return;
        int64_t& size = sizes[parameter.length_size];
        if (size == unknown_size) size = std::ssize(argument.members);
        if (size == std::ssize(argument.members)) return;
        throw BadArgument(fmt::format("has {} arrays, but its length must be {} = {}", argument.members.size(),
                                      *parameter.list_length, size));
    });
    for_each_array([&](size_t, const Parameter& parameter, Given& argument) {
        if (argument.array.framework) read_array(parameter, argument.array, used_on);
    });
}

void Arguments::read_named_sizes() {
    for_each([&](size_t i, const Parameter& parameter, const Argument& argument) {
        if (!parameter.is_size() || !argument.value.is_valid()) return;
        const int64_t size = parameter.size_from(argument.value);
        if (sizes[i] != unknown_size && sizes[i] != size) {
            throw BadArgument(fmt::format("is fixed at {}, and can't be {}", sizes[i], size));
        }
        sizes[i] = size;
    });
}

void Arguments::read_array(const Parameter& parameter, Array& array, Stream used_on) {
    array.finish_reading(used_on);
    parameter.check(array);
    if (parameter.is_written() && array.read_only) {
        throw BadArgument("is written by the graph, but the array is read-only");
    }
    has_complex |= array.type.code == static_cast<uint8_t>(dlpack::Code::Complex);
    if (array.bytes != 0 && !parameter.extents.empty()) address_bits_ |= reinterpret_cast<uintptr_t>(array.data);
    for (size_t axis = may_be_longer(parameter) ? 1 : 0; axis < parameter.extents.size(); ++axis) {
        const int size = parameter.extent_sizes[axis];
        if (size < 0) continue;
        if (sizes[size] == unknown_size) sizes[size] = parameter.extent(array, axis);
        if (sizes[size] == parameter.extent(array, axis)) continue;
        throw BadArgument(
            fmt::format("has shape ({}), but {} must be {} = {}", fmt::join(array.shape, ", "),
                        parameter.flattens(array) ? "its count of elements" : fmt::format("its axis {}", axis),
                        parameters[size].name, sizes[size]));
    }
}

}  // namespace cgc::python
