#pragma once

#include <cstdint>

namespace cgc::kernels {

/// What device code is compiled for.
struct Target {
    uint32_t architecture = 90;
    bool architecture_specific = false;  ///< sm_90a
    bool fmad = true;
    bool fast_math = false;
};

}  // namespace cgc::kernels
