#pragma once

#include "compiler/emit/code.hpp"
#include "compiler/ir/pointers.hpp"

namespace cgc::emit {

/// A generated `__global__` function for one node, and how to launch it.
struct Wrapper {
    Code code;
    std::string attributes;
    std::vector<bool> is_restricted;  ///< For each hole.
    uint32_t unit = 0;

    std::array<ir::Expr, 3> grid;
    std::array<uint32_t, 3> block{1, 1, 1};
    uint32_t shared_bytes = 0;
    uint32_t cluster_blocks = 0;
    bool cooperative = false;
    bool fit_to_device = false;
};

/// `arithmetic_depth` is as for Code.
Wrapper wrap(ir::Graph& graph, const ir::Pointers& pointers, const ir::Node& node, int arithmetic_depth = 0);

}  // namespace cgc::emit
