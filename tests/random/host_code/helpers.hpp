// The includes, macros, classes and templates that the host code uses.
#pragma once

#include <string>

#include "tests/random/program.hpp"

namespace cgc::test::random::host_code {

/// Those that `code` needs before it.
std::string helpers_for(const std::string& code, const HostStyle& style);

}  // namespace cgc::test::random::host_code
