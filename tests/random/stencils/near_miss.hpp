// Statements that make a stage almost a stencil, which must stay right whether it is tiled or not.
#pragma once

#include "tests/random/stencils/sums.hpp"

namespace cgc::test::random::stencils {

const char* name_of(NearMiss miss);
inline bool reads_a_field(NearMiss miss) { return miss >= NearMiss::transposed_read; }

/// Adds to the sum something that no stencil would read. The field is whole, and the stage doesn't write it.
std::string add_stray_read(Draft& draft, Kernel& kernel, NearMiss miss, const Sum& sum, const Field& field);

/// Counts the sum in an array of the caller's, so that a cell that is computed twice shows.
std::string tally(Draft& draft, Kernel& kernel, const Sum& sum);

}  // namespace cgc::test::random::stencils
