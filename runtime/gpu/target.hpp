// A real GPU as what the compiler compiles for.
#pragma once

#include <cgc/device.hpp>
#include <functional>

#include "runtime/format/compilation.hpp"

namespace cgc::gpu {

/// The part of the GPU that `device` may use. `attribute` gives the value of a CUdevice_attribute.
/// What the driver doesn't know, such as the latencies, is left 0.
format::GpuDescription describe(const DeviceInfo& device, const std::function<int(int)>& attribute);

/// Fills in what the request leaves open with the GPU's own: its architecture, and its description unless the request
/// names some other architecture.
void target(format::Request& request, const DeviceInfo& device);

/// 90 for "90", "sm_90a" and "compute_90".
long number_in(const std::string& architecture);

}  // namespace cgc::gpu
