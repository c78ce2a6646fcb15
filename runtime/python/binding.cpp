#include "runtime/python/binding.hpp"

#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace cgc::python {
namespace {

void set_size(Graph& graph, const Arguments& arguments, const cgc::Parameter& size, int64_t value) {
    const bool is_fixed = size.kind == cgc::Parameter::Kind::fixed_size;
    if (is_fixed ? value == size.size : value <= size.size) return graph.set(size.name, value);
    std::string origin;
    for (size_t i = 0; i < arguments.parameters.size() && origin.empty(); ++i) {
        const Parameter& array = arguments.parameters[i];
        if (arguments.is_given(i) && std::ranges::count(array.extents, size.name) != 0) {
            origin = fmt::format(" as in the shape of '{}'", array.name);
        }
    }
    throw BadArgument(
        fmt::format("is {} {}, and can't be {}{}", is_fixed ? "fixed at" : "at most", size.size, value, origin));
}

void set_values(Runner& runner, Arguments& arguments) {
    Graph& graph = *runner.graph;
    const bool same_sizes = runner.sizes == arguments.sizes;
    if (!same_sizes) runner.sizes.clear();
    arguments.for_each([&](size_t i, const Parameter& parameter, const Argument& argument) {
        if (parameter.is_array() || (parameter.is_size() && same_sizes)) return;
        if (parameter.is_size() && arguments.sizes[i] != unknown_size) {
            set_size(graph, arguments, runner.program.parameter(parameter.name), arguments.sizes[i]);
        } else if (argument.value.is_valid()) {
            parameter.set_scalar(graph, argument.value);
        } else if (runner.program.parameter(parameter.name).has_default) {
            graph.unset(parameter.name);
        } else {
            throw BadArgument("is missing");
        }
    });
    if (same_sizes) return;
    runner.shapes.resize(arguments.parameters.size());
    arguments.for_each([&](size_t i, const Parameter& parameter, const Argument&) {
        if (parameter.is_array() && !parameter.list_length) runner.shapes[i] = graph.shape(parameter.name);
    });
    runner.sizes = arguments.sizes;
}

/// Nothing else has seen the new array, so it may be written even if its library exports it as read-only.
void allocate(const Parameter& parameter, Given& output, const std::vector<int64_t>& extents, bool prefer_complex,
              const Placement& placement) {
    const auto [dtype, shape] = parameter.layout(extents, prefer_complex);
    output.value =
        placement.framework->python.attr("zeros")(parameter.keyword, shape, dtype, placement.device, parameter.host);
    output.is_allocated = true;
    output.array.locate(output.value);
    output.array.finish_reading(placement.stream);
    parameter.check(output.array);
}

void bind_arrays(Runner& runner, Arguments& arguments, const Placement& placement) {
    arguments.for_each([&](size_t, const Parameter& parameter, Argument& argument) {
        if (!parameter.list_length) return;
        const size_t length = format::member_count(runner.program.image(), parameter.name);
        if (argument.members.empty()) argument.make_members(parameter, length);
        if (argument.members.size() != length)
            throw BadArgument(fmt::format("must have {} arrays, not {}", length, argument.members.size()));
    });
    arguments.for_each_array([&](size_t i, const Parameter& parameter, Given& argument) {
        const std::string_view name = arguments.subject;
        const std::vector<int64_t> own = parameter.list_length ? runner.graph->shape(name) : std::vector<int64_t>();
        const std::vector<int64_t>& extents = parameter.list_length ? own : runner.shapes[i];
        if (!argument.value.is_valid()) allocate(parameter, argument, extents, arguments.has_complex, placement);
        parameter.check_shape(argument.array, extents, arguments.may_be_longer(parameter));
        try {
            runner.graph->bind_bytes(name, argument.array.data, argument.array.bytes);
        } catch (const Error& error) {
            if (error.kind() == Error::Kind::machine) throw;
            throw ArgumentError(error.what());
        }
    });
}

}  // namespace

void bind_arguments(Runner& runner, Arguments& arguments, const Placement& placement) {
    set_values(runner, arguments);
    bind_arrays(runner, arguments, placement);
}

void provide_externs(Runner& runner, nb::handle externs) {
    const auto version = nb::cast<uint64_t>(externs.attr("version"));
    if (runner.externs_version == version) return;
    using Provided = std::vector<std::tuple<std::string, uintptr_t, uintptr_t>>;
    const nb::object provided = externs.attr("addresses")(runner.program, runner.device != cpu);
    for (const auto& [name, function, user] : nb::cast<Provided>(provided)) {
        runner.graph->provide_unchecked(name, reinterpret_cast<void (*)()>(function), reinterpret_cast<void*>(user));
    }
    runner.externs_version = version;
}

}  // namespace cgc::python
