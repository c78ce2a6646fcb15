#include "runtime/core/c_api.hpp"

#include <cgc/cpu.hpp>

cgc_status cgc_device_cpu(uint64_t seed, int check, cgc_device** device) {
    return cgc::core::create(device, [&] { return cgc::cpu_device({.seed = seed, .check = check != 0}); });
}
