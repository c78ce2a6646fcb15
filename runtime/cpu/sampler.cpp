#include "runtime/cpu/sampler.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <utility>

namespace cgc::cpu {
namespace {

using format::AddressMode;
using format::Scalar;

/// A filter's weights have eight bits after the point.
constexpr double weight_steps = 256;
/// Far outside any texture, and a whole number of texels.
constexpr double farthest = 0x1p40;

uint32_t channel_bits(const format::Sampling& sampling, Scalar value) {
    if (value.type == format::ScalarType::f16) return std::bit_cast<uint32_t>(static_cast<float>(value.as_double()));
    if (!sampling.normalises_values) return static_cast<uint32_t>(value.bits);
    const int bits = 8 * format::size_of(value.type) - (format::is_signed(value.type) ? 1 : 0);
    const float scaled = static_cast<float>(value.as_integer()) / static_cast<float>((1 << bits) - 1);
    return std::bit_cast<uint32_t>(std::max(scaled, -1.0F));
}

Texel read(const format::Texture& texture, int64_t x, int64_t y, const TexelHook& before_read) {
    const format::Sampling& sampling = texture.sampling;
    uint64_t address = texture.address + y * texture.pitch + x * sampling.texel_bytes();
    before_read(address);
    Texel texel{};
    for (uint32_t channel = 0; channel < sampling.channels; ++channel) {
        texel[channel] =
            channel_bits(sampling, Scalar::from_bytes(sampling.channel, reinterpret_cast<const void*>(address)));
        address += format::size_of(sampling.channel);
    }
    return texel;
}

/// Empty on a border.
std::optional<int64_t> addressed(int64_t index, int64_t extent, AddressMode mode) {
    const auto modulo = [&](int64_t period) { return (index % period + period) % period; };
    switch (mode) {
        case AddressMode::wrap: return modulo(extent);
        case AddressMode::clamp: return std::clamp<int64_t>(index, 0, extent - 1);
        case AddressMode::mirror: return std::min(modulo(2 * extent), 2 * extent - 1 - modulo(2 * extent));
        default: return index >= 0 && index < extent ? std::optional(index) : std::nullopt;
    }
}

/// One texel along an axis, and its share of the result.
struct Tap {
    std::optional<int64_t> index;
    double weight = 0;
};

std::array<Tap, 2> taps_along(const format::Texture& texture, int axis, float coordinate) {
    const format::Sampling& sampling = texture.sampling;
    const auto extent = static_cast<int64_t>(axis == 0 ? texture.width : texture.height);
    double place = std::isnan(coordinate) ? 0 : coordinate;
    if (sampling.normalises_coordinates) place *= static_cast<double>(extent);
    place = std::clamp(place, -farthest, farthest) - (sampling.filters ? 0.5 : 0);
    const auto first = static_cast<int64_t>(std::floor(place));
    const double share = sampling.filters ? std::round((place - std::floor(place)) * weight_steps) / weight_steps : 0;
    return {Tap{addressed(first, extent, sampling.address[axis]), 1 - share},
            Tap{addressed(first + 1, extent, sampling.address[axis]), share}};
}

}  // namespace

Texel fetch_texel(const format::Texture& texture, int32_t x, const TexelHook& before_read) {
    return x >= 0 && std::cmp_less(x, texture.width) ? read(texture, x, 0, before_read) : Texel{};
}

Texel sample_texture(const format::Texture& texture, float x, float y, const TexelHook& before_read) {
    std::array<double, 4> sums{};
    const std::array<Tap, 2> columns = taps_along(texture, 0, x);
    for (const Tap& row : taps_along(texture, 1, y)) {
        for (const Tap& column : columns) {
            const double weight = row.weight * column.weight;
            if (!row.index || !column.index || weight == 0) continue;
            const Texel texel = read(texture, *column.index, *row.index, before_read);
            if (weight == 1) return texel;
            for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * std::bit_cast<float>(texel[i]);
        }
    }
    Texel result;
    for (size_t i = 0; i < sums.size(); ++i) result[i] = std::bit_cast<uint32_t>(static_cast<float>(sums[i]));
    return result;
}

}  // namespace cgc::cpu
