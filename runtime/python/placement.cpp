#include "runtime/python/placement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

namespace cgc::python {

using format::ParameterKind;

Placement::Placement(Arguments& arguments, const std::optional<Home>& home) {
    choose_device(arguments, home);
    choose_stream(arguments);
}

void Placement::require_device(int of_instance) const {
    if (of_instance == device) return;
    throw BadArgument(
        fmt::format("is on {}, but this instance is on {}", device_name(device), device_name(of_instance)));
}

void Placement::choose_device(Arguments& arguments, const std::optional<Home>& home) {
    std::string_view decider;
    Array* first_host = nullptr;
    const auto consider = [&](const Array& array) {
        if (!framework) {
            std::tie(framework, device, decider) = std::tuple(array.framework, array.device, arguments.subject);
        } else if (array.device != device) {
            throw BadArgument(
                fmt::format("is on {}, but '{}' is on {}", device_name(array.device), decider, device_name(device)));
        }
    };
    if (arguments.like.is_valid()) {
        arguments.subject = "like";
        Array like;
        like.locate(arguments.like);
        consider(like);
    }
    arguments.for_each_array([&](size_t, const Parameter& parameter, Given& argument) {
        if (!argument.value.is_valid() && parameter.kind != ParameterKind::out) throw BadArgument("is missing");
        if (!argument.value.is_valid()) return;
        argument.array.locate(argument.value);
        if (parameter.is_written() && argument.array.framework->immutable) {
            throw BadArgument(parameter.kind == ParameterKind::out
                                  ? "is written, but the array is immutable; leave it out to have a new one returned"
                                  : "is written, but the array is immutable; jax_op() returns a new one");
        }
        if (!parameter.host) return consider(argument.array);
        if (argument.array.device != cpu) throw BadArgument("is a host array, but is on a GPU");
        if (!first_host) first_host = &argument.array;
    });

    if (framework) {
        arguments.subject = decider;
        if (home) require_device(home->device);
    } else if (home) {
        std::tie(framework, device) = std::tuple(home->framework, home->device);
    } else if (first_host) {
        first_host->finish_reading(nullptr);
        std::tie(framework, device) = std::tuple(first_host->framework, device_that_pinned(first_host->data));
    } else {
        framework = &Framework::numpy();
    }
}

void Placement::choose_stream(Arguments& arguments) {
    arguments.subject = "stream";
    if (arguments.stream.is_valid()) stream = stream_of(arguments.stream);
    if (device == cpu) return;
    boost::container::small_vector<const Framework*, 2> seen;
    const auto add = [&](const Framework* library) {
        if (!library || !library->has_current_stream() || std::ranges::count(seen, library) != 0) return;
        seen.push_back(library);
        current_streams.push_back(library->current_stream(device));
    };
    add(framework);
    arguments.for_each_array([&](size_t, const Parameter&, const Given& argument) { add(argument.array.framework); });
    arguments.subject = "stream";
    if (!arguments.stream.is_valid() && !current_streams.empty()) stream = current_streams.front();
    context = Context::of(device, stream);
    capture = Capture::of(context, stream);
}

}  // namespace cgc::python
