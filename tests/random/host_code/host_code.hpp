// The random programs as CUDA host code, which a graph calls.
#pragma once

#include "tests/random/program.hpp"

namespace cgc::test::random::host_code {

/// It has a `HostStyle`, and no `forall` or `reduce`.
Program generate(uint64_t seed);

/// The text of a .cg file, without directives.
std::string print(const Program& program);

/// Whether a `break_if`, a `continue_if` or a `return_if`, as `jump` says, leads out of the statement.
bool is_left_by(const Statement& statement, Statement::Kind jump);
bool is_left_by_any_jump(const Statement& statement);

}  // namespace cgc::test::random::host_code
