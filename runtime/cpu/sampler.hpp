// A texture fetch, as "Texture Fetching" in CUDA's programming guide gives it.
#pragma once

#include <functional>

#include "runtime/format/texture.hpp"

namespace cgc::cpu {

/// The bits of four floats or 32-bit integers. Channels that the texture lacks are 0.
using Texel = std::array<uint32_t, 4>;
/// Called with the address of each texel before it is read.
using TexelHook = std::function<void(uint64_t)>;

/// `tex1Dfetch`, of a linear texture. Outside it the result is 0.
Texel fetch_texel(const format::Texture& texture, int32_t x, const TexelHook& before_read);
/// `tex2D`, of a pitched texture.
Texel sample_texture(const format::Texture& texture, float x, float y, const TexelHook& before_read);

}  // namespace cgc::cpu
