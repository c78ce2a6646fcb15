// The three kinds of expectation. Each throws Failure.
#pragma once

#include <cgc/runtime.hpp>
#include <string>
#include <vector>

#include "runtime/format/compilation.hpp"
#include "tests/file_test/directive.hpp"
#include "tests/file_test/formula.hpp"

namespace cgc::test {

bool is_diagnostic(const Directive& directive);
/// `rendered` is what the compiler printed for the file at `path`.
void check_diagnostics(const std::vector<Directive>& directives, const std::string& path, const std::string& rendered,
                       bool rejected);

bool is_shape(const Directive& directive);
void check_shape(const Directive& directive, const format::Compilation& compilation);

bool is_step(const Directive& directive);
/// The outputs after each launch.
using History = std::vector<Values>;
/// The first run fills `history`, and later ones must agree with it.
void run_steps(const std::vector<Directive>& directives, int level, const Program& program, const Device& device,
               History& history);

/// Calls `check`, and puts the directive in front of what it throws.
void blame(const Directive& directive, const std::function<void()>& check);

}  // namespace cgc::test
