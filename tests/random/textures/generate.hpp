// Random programs that write arrays through pointers and read them through textures. Like a stencil program, one should
// compute what it computes at -O0, and a checked run fails if a kernel fetches what it has written.
#pragma once

#include "tests/random/stencils/program.hpp"

namespace cgc::test::random::textures {

stencils::Program generate(uint64_t seed);

}  // namespace cgc::test::random::textures
