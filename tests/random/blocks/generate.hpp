// Random programs of reductions, tiles and warps, with pointwise and scalar work between them. Like a stencil program,
// one should compute what it computes at -O0.
#pragma once

#include "tests/random/stencils/program.hpp"

namespace cgc::test::random::blocks {

stencils::Program generate(uint64_t seed);

}  // namespace cgc::test::random::blocks
