// Tuning a request, for the command, the JIT and Python. In the library cgc::jit.
#pragma once

#include <cgc/jit.hpp>
#include <chrono>

#include "runtime/tune/scheduled.hpp"
#include "runtime/tune/search.hpp"

namespace cgc::tune {

struct Tuned {
    Schedule schedule;
    Findings findings;
    DeviceInfo device;
    std::string summary;   ///< A sentence with the times.
    std::string warnings;  ///< Of the tuning, not of the compiler.

    std::string text() const { return write_schedule(schedule, summary); }
};

/// Searches, with no use of `tuning.schedule` or of earlier searches. `gpu` is the one that `tuning.instantiate` uses,
/// if any. The budget counts from `start`. Throws Error if the unoptimised plan doesn't compile or run.
Tuned tune(format::Request request, const Tuning& tuning, const std::optional<DeviceInfo>& gpu,
           std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now());

/// The plan of `tuning.schedule`, if that fits. Else, unless `tuning.seconds` is 0, the one that an earlier search
/// left in the cache, or with `tuning.instantiate` that of a new search. Else the default plan.
Scheduled compile(const format::Request& request, const Tuning& tuning, const std::optional<DeviceInfo>& gpu);

}  // namespace cgc::tune
