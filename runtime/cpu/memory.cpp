#include "runtime/cpu/memory.hpp"

#include <sys/mman.h>

#include <cgc/error.hpp>
#include <cstring>

namespace cgc::cpu {

Mapping::Mapping(size_t bytes, size_t guard)
    : pages_(nullptr, Unmap{bytes + 2 * guard + 1}), bytes_(bytes), guard_(guard) {
    constexpr int usable = PROT_READ | PROT_WRITE;
    void* pages = mmap(nullptr, pages_.get_deleter().bytes, guard == 0 ? usable : PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages != MAP_FAILED) pages_.reset(static_cast<std::byte*>(pages));
    if (!pages_ || (guard != 0 && mprotect(data(), bytes, usable) != 0)) {
        throw Error(Error::Kind::machine,
                    "out of memory: the CPU device can't allocate " + std::to_string(bytes) + " bytes");
    }
}

void Mapping::fill(int byte) { std::memset(data(), byte, bytes_); }

void Mapping::Unmap::operator()(std::byte* pages) const { munmap(pages, bytes); }

}  // namespace cgc::cpu
