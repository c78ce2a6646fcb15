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

struct Program;

/// A request's file and its imports. They are parsed once, for any number of requests that differ in nothing that
/// parsing depends on: see `format::Workspace`.
class Elaboration {
public:
    Elaboration(format::Request request, kernels::Target target, Sources& sources);
    ~Elaboration();

    /// Evaluates what is known at compile time and inlines calls. If `diagnostics` has errors afterwards, the result is
    /// meaningless, and this can't be used again.
    Elaborated run(const format::Request& request, Diagnostics& diagnostics);

private:
    const format::Request parsed_request_;
    const kernels::Target target_;
    Sources& sources_;
    std::unique_ptr<Program> program_;
    size_t imported_count_ = 0;
};

std::vector<format::DeclaredParameter> signature(const format::Request& request, const kernels::Target& target,
                                                 Sources& sources, Diagnostics& diagnostics);

}  // namespace cgc::elaborate
