// A texture object over device memory, as an `Op::texture` describes it.
// The enumerators' values and the packing are stored in .cgb files.
#pragma once

#include <array>
#include <compare>
#include <cstdint>

#include "runtime/format/image.hpp"

namespace cgc::format {

/// What every GPU since Fermi asks of a texture's first byte, and of the distance between its rows.
constexpr uint32_t texture_alignment = 512;
constexpr uint32_t texture_pitch_alignment = 32;

/// Numbered as `cudaTextureAddressMode` is.
enum class AddressMode : uint8_t { wrap, clamp, mirror, border };

/// What a texel holds, and how a fetch reads it. A border is zeros.
struct Sampling {
    ScalarType channel = ScalarType::f32;
    uint32_t channels = 1;
    std::array<AddressMode, 2> address{AddressMode::clamp, AddressMode::clamp};
    bool filters = false;                 ///< `cudaFilterModeLinear`
    bool normalises_coordinates = false;  ///< They run from 0 to 1.
    bool normalises_values = false;       ///< `cudaReadModeNormalizedFloat`

    uint32_t texel_bytes() const { return channels * size_of(channel); }
    /// Why CUDA would refuse it, or null.
    const char* fault() const;

    /// As the `index` of an `Op::texture`.
    uint32_t packed() const;
    static Sampling unpacked(uint32_t bits);

    auto operator<=>(const Sampling&) const = default;
};

struct Texture {
    uint64_t address = 0;
    uint64_t width = 0;  ///< In texels.
    uint64_t height = 1;
    uint64_t pitch = 0;  ///< In bytes; 0 for a linear texture.
    Sampling sampling;

    /// From the `index` and the operands of an `Op::texture`. The width is 0 if they describe no texel.
    static Texture from(uint32_t index, uint64_t address, uint64_t bytes, uint64_t rows);

    auto operator<=>(const Texture&) const = default;
};

bool has_textures(const Image& image);

}  // namespace cgc::format
