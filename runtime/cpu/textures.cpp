// The executor's texture objects.
#include <bit>
#include <cstring>

#include "runtime/cpu/executor.hpp"
#include "runtime/cpu/sampler.hpp"

namespace cgc::cpu {

uint64_t Executor::set_texture(format::ExprIndex expression, const format::Texture& texture) {
    // Unlike any small number, or any handle of a GPU's.
    const uint64_t handle = uint64_t{0x7e87} << 48 | expression;
    textures_[handle] = texture;
    return handle;
}

void Executor::sample(SiteIndex site, uint64_t handle, uint32_t dimensions, uint32_t x, uint32_t y, std::byte* result) {
    const auto found = textures_.find(handle);
    if (found == textures_.end())
        return fail(site, "the CPU device can sample only a texture that the graph made, and that isn't empty",
                    nullptr);
    const format::Texture& texture = found->second;
    if ((texture.pitch == 0) != (dimensions == 1))
        return fail(site, dimensions == 1 ? "tex1Dfetch needs a linear texture" : "tex2D needs a 2-D texture", nullptr);
    const TexelHook check = [&](uint64_t address) {
        if (checker_) access(site, address, texture.sampling.texel_bytes(), 1, reading | sampled, 0, nullptr);
    };
    const Texel texel = dimensions == 1
                            ? fetch_texel(texture, static_cast<int32_t>(x), check)
                            : sample_texture(texture, std::bit_cast<float>(x), std::bit_cast<float>(y), check);
    std::memcpy(result, texel.data(), sizeof texel);
}

}  // namespace cgc::cpu
