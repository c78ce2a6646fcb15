// The 24 bytes before a stored body: a magic number, a version, and the body's length and checksum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace cgc::format {

/// The newest version that this runtime reads. Version 2 added textures.
constexpr uint32_t file_version = 2;

/// `version` is the oldest that has all that the body uses, so that older runtimes read what they can.
std::string seal(std::string_view body, uint32_t version = 1);

/// The body, within `bytes`. Throws Error, naming `origin`, if the bytes are not as `seal` left them.
std::string_view unseal(std::span<const std::byte> bytes, const std::string& origin);

}  // namespace cgc::format
