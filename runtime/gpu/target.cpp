#include "runtime/gpu/target.hpp"

#include <algorithm>

#include "runtime/gpu/share.hpp"

namespace cgc::gpu {
namespace {

// The rates of sm_90 in compiler/gpus.jsonc, over the peaks of an H100 SXM: 2619 MHz on 5120 bits, twice a cycle, and
// 132 multiprocessors at 1980 MHz.
constexpr double part_of_peak_bandwidth = 3e6 / (2619.0 * 5120 / 8 * 2);
constexpr double instructions_per_cycle = 4e7 / (132 * 1980.0);

}  // namespace

long number_in(const std::string& architecture) {
    return std::strtol(architecture.c_str() + (architecture.find('_') + 1), nullptr, 10);
}

format::GpuDescription describe(const DeviceInfo& device, const std::function<int(int)>& attribute) {
    const double clock_megahertz = attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1e3;
    const double memory_megahertz = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) / 1e3;
    const double peak_bandwidth = memory_megahertz * attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8 * 2;
    // Where the host's memory is shared, drivers give its clock as 0, or as twice what it is.
    const bool knows_bandwidth = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) == 0;
    return {.name = device.name,
            .multiprocessors = device.multiprocessors,
            .threads_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
            .blocks_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
            .registers_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
            .shared_bytes_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
            .cache_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
            .bytes_per_microsecond = knows_bandwidth ? part_of_peak_bandwidth * peak_bandwidth : 0,
            .instructions_per_microsecond = instructions_per_cycle * device.multiprocessors * clock_megahertz};
}

void target(format::Request& request, const DeviceInfo& device) {
    if (request.architectures.empty()) request.architectures = {std::to_string(device.architecture)};
    const auto is_another = [&](const std::string& name) { return number_in(name) != device.architecture; };
    if (request.gpu || std::ranges::any_of(request.architectures, is_another)) return;
    request.gpu = describe(device, [&](int attribute) {
        return device_attribute(device.index, static_cast<CUdevice_attribute>(attribute));
    });
}

}  // namespace cgc::gpu
