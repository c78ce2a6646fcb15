// The handlers that XLA calls for the custom call of a `jax_op`.
#pragma once

#include <nanobind/nanobind.h>

namespace cgc::python {

/// A handler passes its one attribute, and its operands as `XlaBuffer`s, to the function that `open_xla` was given.
/// Its results are aliases of operands.
void bind_xla(nanobind::module_& module);

}  // namespace cgc::python
