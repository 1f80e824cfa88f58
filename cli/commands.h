#pragma once

#include "cli/arguments.h"

// Each command prints its result, and throws if it fails.
namespace kiln::cli {

void run_command(const Arguments& arguments);
void read_command(const Arguments& arguments);
void params_command(const Arguments& arguments);
void perf_command(const Arguments& arguments);
void time_command(const Arguments& arguments);
void compile_command(const Arguments& arguments);
void quantize_command(const Arguments& arguments);
void verify_command(const Arguments& arguments);
void ops_command(const Arguments& arguments);
void devices_command(const Arguments& arguments);

}  // namespace kiln::cli
