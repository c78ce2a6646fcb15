// The compiler behind the disk cache, for the JIT and the command. In the library cgc::jit.
#pragma once

#include "runtime/format/compilation.hpp"

namespace cgc::cache {

/// As `cgc::compile`. The compiler's library is loaded only if the cache can't answer.
format::Compilation compile(const format::Request& request);

/// As `cgc::declared_parameters`, through the compiler's library.
std::vector<format::DeclaredParameter> declared_parameters(const format::Request& request);

/// Replaces the architecture "native" with the GPUs present, if any. The cache's key must have the real ones.
format::Request for_these_gpus(format::Request request);

/// Of the request's entry. It covers the options, the .cg text and the compiler, but no file that they lead to.
std::string name_of(const format::Request& request);

}  // namespace cgc::cache
