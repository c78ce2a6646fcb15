// Names for device code of what host code launches. A lambda's type has none, so a struct stands in for it:
//
//     each<<<1, 4>>>([=] __device__(int i) { y[i] = i; });
//
//     struct cgc_lambda_0 { int* y; __device__ void operator()(int i) const { y[i] = i; } };
#pragma once

#include "compiler/kernels/host_code/host_unit.hpp"
#include "compiler/kernels/import/session.hpp"

namespace cgc::kernels {

class KernelSpeller {
public:
    explicit KernelSpeller(const Session& session) : session_(session) {}

    /// Each struct is among the `declarations` only of the first kernel that needs it.
    KernelSpelling spell(const clang::FunctionDecl& kernel);

private:
    class Writer;

    const Session& session_;
    std::vector<clang::CXXRecordDecl*> lambdas_;
};

}  // namespace cgc::kernels
