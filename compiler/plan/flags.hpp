// Flags: what a resident loop's trips each reset, let their kernels set, and test.
//
//     do { changed = false; relax<<<…>>>(…, &changed); } while (changed);
#pragma once

#include <set>

#include "compiler/ir/pointers.hpp"

namespace cgc::plan {

/// The small temporaries that carry nothing into a trip or out of the last, and that a wrapper can move. The loop is
/// the last step of the resident node at `position`.
std::set<ir::BufferId> find_flags(ir::Graph& graph, const ir::Pointers& pointers, const ir::Body& body,
                                  size_t position);

}  // namespace cgc::plan
