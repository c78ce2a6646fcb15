#include "runtime/gpu/textures.hpp"

#include <cstring>
#include <set>

namespace cgc::gpu {
namespace {

using format::ScalarType;

constexpr size_t most_unused = 1024;

CUarray_format format_of(ScalarType channel) {
    switch (channel) {
        case ScalarType::i8: return CU_AD_FORMAT_SIGNED_INT8;
        case ScalarType::u8: return CU_AD_FORMAT_UNSIGNED_INT8;
        case ScalarType::i16: return CU_AD_FORMAT_SIGNED_INT16;
        case ScalarType::u16: return CU_AD_FORMAT_UNSIGNED_INT16;
        case ScalarType::i32: return CU_AD_FORMAT_SIGNED_INT32;
        case ScalarType::u32: return CU_AD_FORMAT_UNSIGNED_INT32;
        case ScalarType::f16: return CU_AD_FORMAT_HALF;
        default: return CU_AD_FORMAT_FLOAT;
    }
}

CUDA_RESOURCE_DESC resource_of(const format::Texture& texture) {
    const format::Sampling& sampling = texture.sampling;
    CUDA_RESOURCE_DESC resource;
    std::memset(&resource, 0, sizeof resource);  // Braces would clear only the union's first member.
    if (texture.pitch == 0) {
        resource.resType = CU_RESOURCE_TYPE_LINEAR;
        resource.res.linear = {.devPtr = texture.address,
                               .format = format_of(sampling.channel),
                               .numChannels = sampling.channels,
                               .sizeInBytes = texture.width * sampling.texel_bytes()};
    } else {
        resource.resType = CU_RESOURCE_TYPE_PITCH2D;
        resource.res.pitch2D = {.devPtr = texture.address,
                                .format = format_of(sampling.channel),
                                .numChannels = sampling.channels,
                                .width = texture.width,
                                .height = texture.height,
                                .pitchInBytes = texture.pitch};
    }
    return resource;
}

CUDA_TEXTURE_DESC description_of(const format::Sampling& sampling) {
    CUDA_TEXTURE_DESC description{};
    description.addressMode[0] = static_cast<CUaddress_mode>(sampling.address[0]);
    description.addressMode[1] = static_cast<CUaddress_mode>(sampling.address[1]);
    description.addressMode[2] = CU_TR_ADDRESS_MODE_CLAMP;
    description.filterMode = sampling.filters ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT;
    if (!sampling.normalises_values && !format::is_floating(sampling.channel))
        description.flags |= CU_TRSF_READ_AS_INTEGER;
    if (sampling.normalises_coordinates) description.flags |= CU_TRSF_NORMALIZED_COORDINATES;
    return description;
}

CUtexObject create(const format::Texture& texture) {
    const CUDA_RESOURCE_DESC resource = resource_of(texture);
    const CUDA_TEXTURE_DESC description = description_of(texture.sampling);
    CUtexObject handle = 0;
    const CUresult result = driver().cuTexObjectCreate(&handle, &resource, &description, nullptr);
    if (result == CUDA_SUCCESS) return handle;
    fail(result,
         "make a texture of " + std::to_string(texture.width) + " x " + std::to_string(texture.height) + " texels");
}

}  // namespace

Textures::~Textures() {
    for (const auto& [texture, object] : objects_) driver().cuTexObjectDestroy(object.handle);
}

CUtexObject Textures::use(format::ExprIndex expression, const format::Texture& texture) {
    auto known = objects_.find(texture);
    if (known == objects_.end()) known = objects_.emplace(texture, Object{create(texture)}).first;
    in_use_[expression] = &known->second;
    return known->second.handle;
}

void Textures::keep() {
    for (const auto& [expression, object] : in_use_) kept_ += !std::exchange(object->is_kept, true);
}

bool Textures::has_many_unused() const { return objects_.size() > kept_ + in_use_.size() + most_unused; }

void Textures::destroy_unused() {
    std::set<const Object*> used;
    for (const auto& [expression, object] : in_use_) used.insert(object);
    std::erase_if(objects_, [&](const auto& entry) {
        if (entry.second.is_kept || used.contains(&entry.second)) return false;
        driver().cuTexObjectDestroy(entry.second.handle);
        return true;
    });
}

}  // namespace cgc::gpu
