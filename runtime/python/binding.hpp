// Gives a call's arguments to a runner's graph. These need a Turn, and throw BadArgument.
#pragma once

#include "runtime/python/placement.hpp"

namespace cgc::python {

/// Sets the sizes and scalars and binds the arrays, making the outputs that weren't passed.
void bind_arguments(Runner& runner, Arguments& arguments, const Placement& placement);

/// From a cgc._externs.Externs, which must outlive the launches.
void provide_externs(Runner& runner, nb::handle externs);

}  // namespace cgc::python
