#pragma once

#include "runtime/format/image.hpp"

namespace cgc::format {

/// Of conditional nodes.
constexpr uint32_t deepest_nesting = 512;

/// Checks every index, enumerator, type and offset, so that the runtime can trust them. The device code and the
/// addresses that it is given are not checked. Throws Error, naming `origin`.
void validate(const Image& image, const std::string& origin);

}  // namespace cgc::format
