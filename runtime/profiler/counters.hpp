#pragma once

#include <cuda.h>

#include <cgc/profiler.hpp>

#include "runtime/format/image.hpp"

namespace cgc::profiler {

/// Runs the graph's nodes once more, in order and outside the graph, and reads each kernel's hardware counters. It
/// stops, with a note, at the first node that can't run outside a graph. The context must be current.
void read_counters(Profile& profile, const format::Variant& variant, CUcontext context, int device_index);

}  // namespace cgc::profiler
