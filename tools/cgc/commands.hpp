#pragma once

#include "tools/cgc/options.hpp"

namespace cgc::command {

int compile_command(const Options& options);
int explain_command(const Options& options);
int init_command(const Options& options);
int run_command(const Options& options);
int check_command(const Options& options);
int profile_command(const Options& options);
int bench_command(const Options& options);
int tune_command(const Options& options);

}  // namespace cgc::command
