// A CUDA context as a Device.
#pragma once

#include "runtime/core/device.hpp"
#include "runtime/gpu/share.hpp"

namespace cgc::gpu {

class Backend : public core::Backend {
public:
    /// By default the context is asked for its share.
    explicit Backend(CUcontext context, std::optional<Share> share = {});

    CUcontext context() const { return context_; }
    const Share& share() const { return share_; }
    /// Whether the owner of a green context has destroyed it. Nothing that was made in it can then be used or freed.
    bool is_gone() const;

    const DeviceInfo& info() const override { return info_; }
    std::unique_ptr<core::Instance> instantiate(const format::Image& image) override;
    void* allocate(size_t bytes, Memory::Place place) override;
    void release(void* data, Memory::Place place) noexcept override;
    void copy(void* to, const void* from, size_t bytes) override;
    const char* refuse_memory(const void* data, size_t bytes, Memory::Place place) override;
    uint32_t texture_alignment() const override { return format::texture_alignment; }
    void synchronize(Stream stream) override;
    double time(const std::function<void()>& enqueue, Stream stream) override;

    /// Waits for it, but for no other work.
    void zero(void* data, size_t bytes);

private:
    CUcontext context_;
    Share share_;
    DeviceInfo info_;
    Owned<CUstream> stream_;
};

}  // namespace cgc::gpu
