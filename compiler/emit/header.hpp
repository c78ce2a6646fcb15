#pragma once

#include "runtime/format/image.hpp"

namespace cgc {

/// A C++ header that embeds the image, with a class `cgc::graphs::class_name` whose `launch` takes typed arguments.
/// An empty name is the graph's own.
std::string emit_header(const format::Image& image, const std::string& class_name);

}  // namespace cgc
