// The compiler's entry points. All are thread-safe, and throw Error with the rendered diagnostics.
#pragma once

#include "compiler/signature/function_graph.hpp"
#include "runtime/format/compiler_entry.hpp"

namespace cgc {

format::Compilation compile(const format::Request& request);

/// Its `compile` means the same as that one.
std::unique_ptr<format::Workspace> new_workspace();

/// The signature of the graph that `compile` would pick.
std::vector<format::DeclaredParameter> declared_parameters(const format::Request& request);

/// A first .cg file for a function of the request's CUDA file, which it imports as `import_path`.
signature::Starter make_starter(const format::Request& request, const std::string& import_path);

}  // namespace cgc
