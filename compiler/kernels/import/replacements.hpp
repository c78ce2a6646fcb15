// What a copy calls in place of some of CUDA's own functions, which are assembly that nothing can redirect or reorder.
//
//     __ldcs(x + i)                       cgc_ldcs<3>(cgc_context, x + i)
//     cudaGridDependencySynchronize()     cgc_nothing()
//
// A load or store with a cache hint is a site, and an ordinary access to the analysis. It keeps its hint if it stays in
// global memory. A wrapper does its own waiting and releasing, so the kernel's calls for that do nothing.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace cgc::kernels {

struct Replacement {
    enum class Kind { load, store, nothing };

    std::string_view original;
    std::string_view name;
    Kind kind = Kind::nothing;
    std::string_view hint;  ///< PTX's cache operator, or "" for a plain access.
};

/// Null if the function of this name has none.
const Replacement* replacement_of(std::string_view original);

/// The definitions of those among `names`.
std::string define_replacements(const std::set<std::string, std::less<>>& names);

}  // namespace cgc::kernels
