// The compiler's entry points. Both are thread-safe, and throw Error with the rendered diagnostics.
#pragma once

#include "runtime/format/compilation.hpp"

namespace cgc {

format::Compilation compile(const format::Request& request);

/// The signature of the graph that `compile` would pick.
std::vector<format::DeclaredParameter> declared_parameters(const format::Request& request);

}  // namespace cgc
