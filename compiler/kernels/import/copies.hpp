// Copies of kernels as device functions that take their indices as parameters:
//
//     __global__ void scale(float* __restrict__ a) { a[index()] *= __ldg(a + threadIdx.x); }
//
//     __device__ __forceinline__ void cgc_body_scale(uint3 cgc_threadIdx, …, float* a) {
//         a[cgc_body_index(cgc_threadIdx, …)] *= cgc_load(a + cgc_threadIdx.x);
//     }
#pragma once

#include "compiler/kernels/import/library.hpp"

namespace cgc::kernels {

inline constexpr std::string_view copy_prefix = "cgc_body_";

/// The free functions that need a copy and can have one: they read the indices or use `__ldg`, or call one that does.
Names helpers_to_copy(const Outline& outline);

/// The copy of a chunk that declares a kernel or one of `helpers`.
std::vector<Token> copy_function(const Outline& outline, const Chunk& chunk, const Names& helpers);

/// Removes `__restrict__`, and makes `__ldg` a plain load.
void make_loads_coherent(std::vector<Token>& tokens);

}  // namespace cgc::kernels
