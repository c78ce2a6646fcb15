// What the passes assume of the GPU. The figures are an H100's; docs/performance.md says how they were measured.
#pragma once

#include "compiler/ir/graph.hpp"

namespace cgc::passes {

inline constexpr int64_t multiprocessors = 132;
inline constexpr int64_t threads_per_multiprocessor = 2048;

/// The blocks that an element-wise node is launched with, as an i64 known by launch.
ir::Expr blocks_of(ir::Graph& graph, const ir::Elementwise& group);

bool has_reductions(const ir::Elementwise& group);

}  // namespace cgc::passes
