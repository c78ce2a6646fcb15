// The texture objects that a launch's arguments hold.
#pragma once

#include <span>

#include "compiler/ir/graph.hpp"

namespace cgc::ir {

/// An `Op::texture`.
struct TextureView {
    BufferOffset start;
    Expr bytes;
    bool is_linear = false;
};

/// The textures that some bytes of a launch's arguments choose among. Empty unless they are certainly among these.
std::vector<TextureView> textures_passed(Graph& graph, const Launch& launch,
                                         std::span<const kernels::ArgumentBytes> handles);

}  // namespace cgc::ir
