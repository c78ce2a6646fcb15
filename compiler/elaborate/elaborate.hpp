#pragma once

#include "compiler/ir/graph.hpp"
#include "compiler/kernels/target.hpp"
#include "compiler/support/diagnostics.hpp"
#include "runtime/format/compilation.hpp"

namespace cgc::elaborate {

struct Elaborated {
    ir::Graph graph;
    std::vector<std::string> files;  ///< Those that were read, beyond what the units include.
};

/// Parses the request's file and its imports, evaluates what is known at compile time and inlines calls.
/// The result is meaningless if `diagnostics` has errors afterwards.
Elaborated elaborate(const format::Request& request, const kernels::Target& target, Sources& sources,
                     Diagnostics& diagnostics);

std::vector<format::DeclaredParameter> signature(const format::Request& request, const kernels::Target& target,
                                                 Sources& sources, Diagnostics& diagnostics);

}  // namespace cgc::elaborate
