#include "compiler/compile.hpp"
#include "compiler/support/toolkit.hpp"
#include "runtime/format/compiler_entry.hpp"

namespace cgc {
namespace {

format::Compilation compile_and_name_tools(const format::Request& request) {
    format::Compilation compilation = compile(request);
    for (const char* file : {"include/cuda.h", "include/cuda_runtime.h", "include/cccl/cuda/std/version",
                             "nvvm/libdevice/libdevice.10.bc", "lib64/libnvrtc.so.13", "lib/libnvrtc.so.13"}) {
        compilation.consulted.insert(toolkit_root() / file);
    }
    // The toolkit's root has its links resolved, and an upgrade may only move this one.
    compilation.consulted.insert("/usr/local/cuda/include/cuda.h");
    return compilation;
}

}  // namespace
}  // namespace cgc

const cgc::format::CompilerEntry* cgc_compiler_entry() {
    static constexpr cgc::format::CompilerEntry entry{cgc::compile_and_name_tools, cgc::declared_parameters};
    return &entry;
}
