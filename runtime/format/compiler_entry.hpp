// How the JIT reaches the compiler's library, which it loads only when the cache can't answer.
#pragma once

#include "runtime/format/compilation.hpp"

namespace cgc::format {

struct CompilerEntry {
    Compilation (*compile)(const Request&);
    std::vector<DeclaredParameter> (*declared_parameters)(const Request&);
};

}  // namespace cgc::format

extern "C" const cgc::format::CompilerEntry* cgc_compiler_entry();
