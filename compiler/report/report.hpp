// An optimised graph as text for its author. Nodes have the numbers that the runtime gives them.
#pragma once

#include "compiler/ir/graph.hpp"

namespace cgc::report {

/// What each launch touches, why each edge exists, what was fused and what wasn't, and where the memory goes.
std::string explain(ir::Graph& graph, int level, const Sources& sources);

/// The graph in Graphviz's language.
std::string dot(const ir::Graph& graph, int level, const Sources& sources);

}  // namespace cgc::report
