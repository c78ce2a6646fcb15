// The statements that carry out one node inside a wrapper.
#pragma once

#include "compiler/emit/code.hpp"

namespace cgc::emit {

/// One block of a Launch or a Blockwise node. With `linear_block`, C++ for the block's number, the wrapper's own
/// blocks are one-dimensional; without, the wrapper has the node's shape.
void write_block(Code& code, const ir::Node& node, const std::string& linear_block = "");

/// Evaluates all that an Assign needs, as `cgc_value0`…, `cgc_truth0`… and the places of its stores.
void write_operands(Code& code, const ir::Assign& assign);
std::string store_statement(Code& code, const ir::Assign& assign, size_t store);
std::string decision_statement(Code& code, const ir::Assign& assign, size_t decision);

/// The blocks that share an element-wise node's work, as C++.
struct Blocks {
    std::string index;
    std::string count;
    uint32_t threads = 0;
    bool may_be_few = false;  ///< Fewer than cover the elements, so threads must loop.
    /// Writes a barrier, if the blocks can all meet. Every thread then gets the reductions' results.
    std::function<void()> meet;
};

void write_elementwise(Code& code, const ir::Elementwise& group, const Blocks& blocks);

}  // namespace cgc::emit
