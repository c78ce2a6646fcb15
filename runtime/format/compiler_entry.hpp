// How the JIT reaches the compiler's library, which it loads only when the cache can't answer.
#pragma once

#include <memory>

#include "runtime/format/compilation.hpp"

namespace cgc::format {

/// Compiles one program again and again, for other values and options, and keeps what it has parsed and compiled.
/// The requests must agree in their path, text, graph, include directories and definitions, and the files that earlier
/// ones read or looked for must be unchanged. One thread at a time may use it.
class Workspace {
public:
    virtual ~Workspace() = default;
    virtual Compilation compile(const Request& request) = 0;
};

struct CompilerEntry {
    std::unique_ptr<Workspace> (*new_workspace)();
    std::vector<DeclaredParameter> (*declared_parameters)(const Request&);
};

}  // namespace cgc::format

extern "C" const cgc::format::CompilerEntry* cgc_compiler_entry();
