#pragma once

#include "compiler/ir/graph.hpp"

namespace cgc::ir {

/// Replaces some buffers' addresses in every expression of a graph that has no plans yet. Effects aren't updated.
void move_addresses(Graph& graph, const std::map<BufferId, Expr>& places);

}  // namespace cgc::ir
