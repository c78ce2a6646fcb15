// Where a call from Python runs: the device, the stream, and the library that makes its outputs.
#pragma once

#include <optional>

#include "runtime/python/arguments.hpp"
#include "runtime/python/runner.hpp"

namespace cgc::python {

/// Where an instance's first call ran.
struct Home {
    const Framework* framework = nullptr;
    int device = cpu;
};

struct Placement {
    /// Locates the arrays. The first that isn't a `host` one decides, unless there is a `like`.
    Placement(Arguments& arguments, const std::optional<Home>& home);

    /// Throws BadArgument if an instance is elsewhere.
    void require_device(int of_instance) const;

    const Framework* framework = nullptr;
    int device = cpu;
    Stream stream = nullptr;
    boost::container::small_vector<Stream, 2> current_streams;  ///< Of the arrays' frameworks, the outputs' first.
    Context context;
    Capture capture;

private:
    void choose_device(Arguments& arguments, const std::optional<Home>& home);
    void choose_stream(Arguments& arguments);
};

}  // namespace cgc::python
