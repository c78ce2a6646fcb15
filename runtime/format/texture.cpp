#include "runtime/format/texture.hpp"

#include <algorithm>

namespace cgc::format {

const char* Sampling::fault() const {
    if (channel == ScalarType::boolean || channel == ScalarType::bf16 || channel > ScalarType::f64 ||
        size_of(channel) > 4 || (channels != 1 && channels != 2 && channels != 4))
        return "a texel must be 1, 2 or 4 channels of 'float', 'half' or an integer of up to 32 bits";
    if (normalises_values && (is_floating(channel) || size_of(channel) == 4))
        return "'cudaReadModeNormalizedFloat' needs integers of 8 or 16 bits";
    if (filters && !is_floating(channel) && !normalises_values)
        return "'cudaFilterModeLinear' needs floating-point texels, or 'cudaReadModeNormalizedFloat'";
    return nullptr;
}

uint32_t Sampling::packed() const {
    return static_cast<uint32_t>(channel) | channels << 4 | static_cast<uint32_t>(address[0]) << 8 |
           static_cast<uint32_t>(address[1]) << 10 | uint32_t{filters} << 12 | uint32_t{normalises_coordinates} << 13 |
           uint32_t{normalises_values} << 14;
}

Sampling Sampling::unpacked(uint32_t bits) {
    const auto field = [&](int first, int count) { return static_cast<uint8_t>(bits >> first & ((1U << count) - 1)); };
    return {.channel = ScalarType{field(0, 4)},
            .channels = field(4, 4),
            .address = {AddressMode{field(8, 2)}, AddressMode{field(10, 2)}},
            .filters = field(12, 1) != 0,
            .normalises_coordinates = field(13, 1) != 0,
            .normalises_values = field(14, 1) != 0};
}

Texture Texture::from(uint32_t index, uint64_t address, uint64_t bytes, uint64_t rows) {
    Texture texture{.address = address, .pitch = rows >> 32, .sampling = Sampling::unpacked(index)};
    const uint64_t texel = texture.sampling.texel_bytes(), width = rows & UINT32_MAX;
    if (texture.pitch == 0) {
        texture.width = bytes / texel;
    } else if (bytes >= width * texel) {
        texture.width = width;
        texture.height = (bytes - width * texel) / texture.pitch + 1;
    }
    return texture;
}

bool has_textures(const Image& image) {
    return std::ranges::any_of(image.variants, [](const Variant& variant) {
        return std::ranges::count(variant.expressions, Op::texture, &Expression::op) != 0;
    });
}

}  // namespace cgc::format
