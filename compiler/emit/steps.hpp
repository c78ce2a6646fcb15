// The statements that carry out one node inside a wrapper.
#pragma once

#include "compiler/emit/code.hpp"

namespace cgc::emit {

/// Calls a launch's body with the wrapper's own indices.
void write_launch(Code& code, const ir::Launch& launch);

/// For one thread.
void write_assign(Code& code, const ir::Assign& assign);

/// The blocks that share an element-wise node's work, as C++.
struct Blocks {
    std::string index;
    std::string count;
    uint32_t threads = 0;
    bool may_be_few = false;  ///< Fewer than cover the elements, so threads must loop.
};

void write_elementwise(Code& code, const ir::Elementwise& group, const Blocks& blocks);

}  // namespace cgc::emit
