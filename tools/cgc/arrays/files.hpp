#pragma once

#include <string>
#include <string_view>

namespace cgc::arrays {

/// Throws Error, naming the file and the cause.
std::string read_file(const std::string& path);

/// Replaces the file whole or not at all. A device or a pipe, such as /dev/stdout, is written in place.
void write_file(const std::string& path, std::string_view contents);

/// In lower case, with its dot.
std::string extension_of(const std::string& path);

}  // namespace cgc::arrays
