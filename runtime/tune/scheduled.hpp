// Compiling with a schedule, where it still fits. In the library cgc::jit.
#pragma once

#include "runtime/tune/schedule.hpp"

namespace cgc::tune {

/// With no choices. `compilation` is the request's.
Schedule blank_schedule(const format::Request& request, const format::Compilation& compilation);

/// The request's own choices overrule the schedule's.
format::Request steered(format::Request request, const Schedule& schedule);

/// Throws Error, saying what is wrong with "it", if the schedule is stale or the compiler refuses.
format::Compilation compile_to_schedule(const format::Request& request, const Schedule& schedule);

struct Scheduled {
    format::Compilation compilation;
    std::string warning;  ///< Why the schedule wasn't used, as a diagnostic.
};

/// The plan of the schedule in a file, or else the default one. Below -O2, or with no path, there is no schedule.
Scheduled compile_with_file(const format::Request& request, const std::string& path);

}  // namespace cgc::tune
