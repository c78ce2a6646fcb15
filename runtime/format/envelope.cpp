#include "runtime/format/envelope.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>
#include <cgc/error.hpp>
#include <cstring>

namespace cgc::format {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Header {
    char magic[4] = {'\x89', 'C', 'G', 'B'};
    uint32_t version = file_version;
    uint64_t length = 0;
    uint64_t checksum = 0;
};

}  // namespace

std::string seal(std::string_view body, uint32_t version) {
    const Header header{
        .version = version, .length = body.size(), .checksum = XXH64(body.data(), body.size(), version)};
    return std::string(reinterpret_cast<const char*>(&header), sizeof header).append(body);
}

std::string_view unseal(std::span<const std::byte> bytes, const std::string& origin) {
    const auto refusal = [&](const std::string& reason) { return Error(Error::Kind::program, origin + reason); };
    Header header;
    if (bytes.empty()) throw refusal(" is empty");
    if (std::memcmp(bytes.data(), header.magic, std::min(bytes.size(), sizeof header.magic)) != 0) {
        throw refusal(" is not a compiled graph (.cgb)");
    }
    if (bytes.size() < sizeof header) throw refusal(" is truncated");
    std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof header);
    if (header.version > file_version) {
        throw refusal(" was made by a newer cgc: its format is version " + std::to_string(header.version) +
                      ", and this runtime reads up to " + std::to_string(file_version) +
                      "; update cgc or compile the graph again");
    }
    const auto body = bytes.subspan(sizeof header);
    if (body.size() < header.length) {
        throw refusal(" is truncated: " + std::to_string(header.length - body.size()) + " bytes are missing");
    }
    if (body.size() != header.length || XXH64(body.data(), body.size(), header.version) != header.checksum) {
        throw refusal(" is damaged: its checksum doesn't match");
    }
    return {reinterpret_cast<const char*>(body.data()), body.size()};
}

}  // namespace cgc::format
