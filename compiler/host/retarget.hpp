// The steps that turn a module of NVPTX IR into one that this machine can run. `compile_for_host` orders them.
#pragma once

#include "runtime/cpu/host_code.hpp"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace cgc::host {

/// Goes before the source. Clang drops a kernel's cluster size from NVPTX IR, and keeps an annotation.
constexpr const char* source_prefix = R"(#undef __cluster_dims__
#define __cluster_dims__(...) __attribute__((annotate("cluster_dims" __VA_OPT__(,) __VA_ARGS__)))
)";

/// Adds the function `name`, which is a `HostKernel::run` for the kernel.
cpu::HostKernel add_entry(llvm::Function& kernel, const std::string& name);

/// Gives inline PTX, NVVM intrinsics and the device's runtime functions bodies for the host. Those that have none
/// fail when they are reached.
void lower_gpu_operations(llvm::Module& module);

/// Finds shared variables through the running block. Fills in `code.shared` and each kernel's slots; `entries` are
/// by kernel.
void lower_shared_memory(llvm::Module& module, const std::vector<llvm::Function*>& entries, cpu::HostCode& code);

/// Drops what the GPU's compiler was told and the host's must not rely on, and gives the GPU's results to operations
/// that are undefined in LLVM, and may trap on the host.
void make_portable(llvm::Module& module, bool checked);

/// After inlining: calls the machine where threads may wait for each other and, if `checked`, before each access.
void instrument(llvm::Module& module, bool checked);

/// Tells each call of the machine where in the user's source it is.
std::vector<cpu::Site> number_sites(llvm::Module& module);

/// Exports a table, called `name`, of the addresses of the variables that it returns.
std::vector<cpu::Variable> export_globals(llvm::Module& module, const std::string& name);

}  // namespace cgc::host
