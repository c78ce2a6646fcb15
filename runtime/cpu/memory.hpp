#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace cgc::cpu {

/// What memory holds before anything writes it: not zero, so that a program can't come to rely on it.
constexpr int garbage = 0xcd;

/// Zeroed pages. They take up memory only once they are touched.
class Mapping {
public:
    /// An access to the `guard` bytes on either side faults.
    explicit Mapping(size_t bytes, size_t guard = size_t{1} << 20);

    std::byte* data() const { return pages_.get() + guard_; }
    uint64_t address() const { return reinterpret_cast<uint64_t>(data()); }
    size_t bytes() const { return bytes_; }
    bool contains(uint64_t place) const { return place - address() < bytes_; }
    void fill(int byte);

private:
    struct Unmap {
        size_t bytes;
        void operator()(std::byte* pages) const;
    };

    std::unique_ptr<std::byte, Unmap> pages_;
    size_t bytes_;
    size_t guard_;
};

}  // namespace cgc::cpu
