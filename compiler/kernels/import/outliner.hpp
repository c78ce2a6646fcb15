#pragma once

#include "compiler/kernels/import/session.hpp"

namespace cgc::kernels {

/// Cuts newly parsed tokens into chunks, and says of each what it declares and which errors are its own.
void extend_outline(Outline& outline, const Session& session, const Parsed& parsed);

}  // namespace cgc::kernels
