#include "runtime/core/device.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

namespace cgc {

void* core::Backend::allocate(size_t bytes, Memory::Place /*place*/) {
    void* data = nullptr;
    if (posix_memalign(&data, 256, std::max<size_t>(bytes, 1)) != 0) {
        throw Error(Error::Kind::machine, "out of memory: can't allocate " + std::to_string(bytes) + " bytes");
    }
    return std::memset(data, 0, bytes);
}

void core::Backend::release(void* data, Memory::Place /*place*/) noexcept { std::free(data); }

void core::Backend::copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }

double core::Backend::time(const std::function<void()>& enqueue, Stream /*stream*/) {
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Device::Device(std::shared_ptr<core::Backend> backend) : backend_(std::move(backend)) {}

const DeviceInfo& Device::info() const { return backend_->info(); }

void Device::synchronize(Stream stream) const { backend_->synchronize(stream); }

double Device::time(const std::function<void()>& enqueue, Stream stream) const {
    return backend_->time(enqueue, stream);
}

Memory::Memory(const Device& device, size_t bytes, Place place)
    : data_(device.backend().allocate(bytes, place), Release{device, place}), bytes_(bytes) {}

void Memory::Release::operator()(void* data) const { device.backend().release(data, place); }

std::byte* Memory::checked_range(size_t bytes, size_t offset) const {
    if (offset > bytes_ || bytes > bytes_ - offset) {
        throw Error(Error::Kind::program, "a copy of " + std::to_string(bytes) + " bytes at offset " +
                                              std::to_string(offset) + " doesn't fit in " + std::to_string(bytes_));
    }
    return data<std::byte>() + offset;
}

void Memory::upload(const void* from, size_t bytes, size_t offset) {
    if (bytes != 0) data_.get_deleter().device.backend().copy(checked_range(bytes, offset), from, bytes);
}

void Memory::download(void* to, size_t bytes, size_t offset) const {
    if (bytes != 0) data_.get_deleter().device.backend().copy(to, checked_range(bytes, offset), bytes);
}

}  // namespace cgc
