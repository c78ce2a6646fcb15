// Random programs of kernels whose independent threads run long loops, or are launched in poor shapes.
#pragma once

#include "tests/random/stencils/program.hpp"

namespace cgc::test::random::loops {

stencils::Program generate(uint64_t seed);

}  // namespace cgc::test::random::loops
