// What the cubins say about the plan's estimates of registers.
#pragma once

#include "compiler/ir/graph.hpp"

namespace cgc {

/// The generated kernels that ran out of the registers that their plan left them.
struct Spills {
    uint64_t bytes = 0;                          ///< For one thread of each.
    std::map<ir::KernelId, uint32_t> registers;  ///< What the heaviest launch in each really needs.
    bool in_tiles = false;
};

/// `variant` is the compiled form of `graph`.
Spills find_spills(const ir::Graph& graph, const format::Variant& variant);

}  // namespace cgc
