// Which bytes a sequence keeps out of global memory.
#pragma once

#include "compiler/ir/plan.hpp"
#include "compiler/ir/pointers.hpp"

namespace cgc::plan {

/// Gives every thread sequence of the graph registers for what each element has to itself: temporaries that then
/// need no memory, and arrays that can be loaded and stored 16 bytes at a time.
void keep_in_registers(ir::Graph& graph);

/// The same for one thread sequence, with all that it writes taken to be needed later.
void stage_in_registers(ir::Graph& graph, ir::Node& node);

/// Whether a thread or brick sequence's elements do nothing but read memory and write its registers.
bool holds_all_effects(const ir::Graph& graph, const ir::Sequence& sequence);

/// Gives a block sequence of the list `body` tiles for what its steps pass to each other.
void keep_in_tiles(ir::Graph& graph, ir::Node& node, ir::BodyId body, const std::vector<uint32_t>& users);

/// Takes a block sequence's private tiles out of its effects.
void hide_private_tiles(ir::Node& node);

/// The slots that a resident sequence writes, and the variables that its scalar work writes and its kernels only read.
std::map<ir::BufferId, ir::ScalarType> find_scalars(ir::Graph& graph, const ir::Pointers& pointers,
                                                    const ir::Sequence& resident);

/// A thread sequence's touches of large arrays outside its registers: neighbours, gathers and partial stores.
std::vector<const ir::Touch*> loose_streams(const ir::Graph& graph, const ir::Sequence& sequence);

}  // namespace cgc::plan
