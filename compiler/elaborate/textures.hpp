// Texture objects over the graph's own memory.
#pragma once

#include "compiler/elaborate/builder.hpp"
#include "runtime/format/texture.hpp"

namespace cgc::elaborate {

struct TextureDescription {
    struct Rows {
        Expr height;
        Expr pitch;  ///< In bytes.
    };

    /// As the program wrote it. Modes that CUDA ignores or replaces are ignored or replaced in the same way.
    format::Sampling sampling;
    Expr width;                ///< In texels. The extents are integers of any type.
    std::optional<Rows> rows;  ///< Empty for a linear texture.
};

/// The u64 handle of a texture object over the memory at `pointer`. It is known at launch, unless the device chooses
/// the pointer, and is 0 if the texture is empty. Rejects, or has the launch refuse, what CUDA would.
Expr make_texture(Builder& builder, Expr pointer, const TextureDescription& description, SourceRange range);

/// Says why a graph has no surfaces.
[[noreturn]] void reject_surface(SourceRange range);

}  // namespace cgc::elaborate
