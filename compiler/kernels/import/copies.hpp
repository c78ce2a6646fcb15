// Copies of kernels as device functions that take their indices as parameters:
//
//     __global__ void scale(float* __restrict__ a) { a[index()] *= __ldg(a + threadIdx.x); }
//
//     __device__ __forceinline__ void cgc_body_scale(const cgc_private::Context cgc_context, float* a) {
//         cgc_at<0>(cgc_context, a[cgc_body_index(cgc_context)]) *=
//             cgc_ldg<1>(cgc_context, a + (+cgc_context.threadIdx.x));
//     }
//
// A plain copy, for a kernel that this would change, has no sites and keeps its indices, loads and helpers.
#pragma once

#include "compiler/kernels/import/library.hpp"
#include "compiler/kernels/unit.hpp"

namespace cgc::kernels {

inline constexpr std::string_view copy_prefix = "cgc_body_";

/// What copies use. A wrapper moves the element at a site into a register by naming the site in the context, or
/// routes it by its address; a probe sees each site as a call. The context has a namespace of its own, so that passing
/// it finds no other overloads.
inline constexpr std::string_view site_declarations = R"(namespace cgc_private {
struct Context {
    unsigned long moved; void* const* to; uint3 threadIdx, blockIdx; dim3 blockDim, gridDim;
#ifdef CGC_TILES
    void* (*route)(const void* router, int site, unsigned long address);
    int trip;  // From 1; or 0 for all of them.
#endif
};
}
template <int Site, class T> __device__ __forceinline__ T& cgc_at(cgc_private::Context context, T& element) {
#ifdef CGC_PROBE
    return *static_cast<T*>(cgc_site(Site, __builtin_addressof(element), sizeof(T), alignof(T)));
#else
#ifdef CGC_TILES
    if (context.route && (context.moved >> Site & 1))
        return *static_cast<T*>(context.route(context.to, Site, (unsigned long)__builtin_addressof(element)));
#endif
#ifdef CGC_CHECKED
    cgc_expect(!(context.moved >> Site & 1) || context.to[64 + Site] == __builtin_addressof(element),
               "this subscript always names its thread's own element");
#endif
    return (context.moved >> Site & 1) ? *static_cast<T*>(context.to[Site]) : element;
#endif
}
)";

/// The free functions that need a copy and can have one: they read the indices, have a site or a replacement, or call
/// one that does.
Names helpers_to_copy(const Outline& outline);

std::string name_of_accessor_copy(const Outline& outline, const Function& accessor);
Names accessor_copies_called(const std::vector<Token>& copy);

/// The copy of a chunk that declares a kernel, one of `helpers` or an accessor. It hands over `loop`, if any.
std::vector<Token> copy_function(const Outline& outline, const Chunk& chunk, const Names& helpers,
                                 const LockstepLoop* loop = nullptr);

bool can_pick_trip(const Outline& outline, const Line& line);

/// Makes the loops of these lines, which can do so, make only the trip that the context names.
void pick_trips(std::vector<Token>& tokens, const Outline& outline, const std::set<Line>& lines);

/// Leaves alone a loop that has a pragma already, or shares its line with another.
void add_unroll_pragmas(std::vector<Token>& tokens, const Outline& outline, const Unrolling& unrolling);

/// Removes `__restrict__`, which unlike `__ldg` doesn't show in the analysis.
void make_loads_coherent(std::vector<Token>& tokens);

}  // namespace cgc::kernels
