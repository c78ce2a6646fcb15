// What code that the analysis can't look into may do: intrinsics, library calls and inline PTX.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/kernels/effects/summary.hpp"

namespace cgc::kernels {

/// Stands among the variables for what no buffer is part of: the device's heap, CUDA arrays, and the
/// driver's workspace for a grid's barrier.
inline constexpr std::string_view outside_memory = "memory outside the graph";

struct OpaqueEffects {
    /// A memory operand whose address is one of the call's or the assembly's operands.
    struct Operand {
        unsigned number = 0;
        unsigned size = 0;  ///< 0: anywhere in what it points into.
        bool reads = false;
        bool writes = false;
        /// If it is a texture or surface object. No buffer is part of a CUDA array, so that neither reads nor writes.
        Resource resource = Resource::none;
    };
    std::vector<Operand> operands;
    bool reads_pointers = false;  ///< Anywhere in whatever its operands point into.
    bool writes_pointers = false;
    bool reads_outside = false;
    bool writes_outside = false;
    bool reads_anything = false;
    bool writes_anything = false;
    bool is_unknown = false;  ///< Everything above, and whatever else code can do.

    bool is_collective = false;  ///< Depends on which threads run together.
    bool is_warp_local = false;  ///< Depends on its place in its warp.
    bool is_meeting = false;     ///< Threads wait for each other here.
    bool talks = false;          ///< Even though it is a meeting, it may reach other blocks.
    bool polls = false;          ///< It lets a loop see what other blocks have done since its last trip.
    bool reads_indices = false;
    bool reads_block = false;  ///< Not only its place within its block.
    bool synchronises_grid = false;
    bool prints = false;
    bool traps = false;

    /// Whether it does nothing but give a result, which may come from special registers.
    bool only_gives_result() const {
        return operands.empty() && !reads_outside && !writes_outside && !reads_anything && !writes_anything &&
               !is_unknown && !is_meeting && !polls && !prints && !traps;
    }
    /// The same, and not from special registers.
    bool is_quiet() const { return only_gives_result() && !is_collective && !reads_indices; }
};

/// `touches_no_memory` is LLVM's own word, which holds for intrinsics but not for assembly.
OpaqueEffects effects_of_call(std::string_view name, bool touches_no_memory);

/// `text` is in LLVM's syntax, with operands as $0, $1…
OpaqueEffects effects_of_assembly(std::string_view text);

/// Whether its only result is an address in shared memory.
bool gives_shared_address(std::string_view assembly);

/// Roughly what a call of NVIDIA's math library becomes, once NVRTC has inlined it.
uint32_t instructions_inside(std::string_view name);

}  // namespace cgc::kernels
