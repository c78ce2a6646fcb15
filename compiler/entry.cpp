#include "compiler/compile.hpp"

const cgc::format::CompilerEntry* cgc_compiler_entry() {
    static constexpr cgc::format::CompilerEntry entry{cgc::new_workspace, cgc::declared_parameters};
    return &entry;
}
