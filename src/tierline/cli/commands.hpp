#pragma once

#include <vector>

#include "tierline/cli/command.hpp"
#include "tierline/core/progress.hpp"

namespace tierline::cli {

Command explain_command();
Command fit_command();
Command simulate_command(const Progress& progress);
Command sweep_command(const Progress& progress);
Command train_command();
Command model_command();
Command devices_command();
/// `op`, then the commands under it.
std::vector<Command> op_commands();
Command inspect_command();
/// `kernel`, then the commands under it.
std::vector<Command> kernel_commands();
Command reconcile_command();
Command check_command();
Command calibrate_command();
Command audit_command();
Command ui_command();
Command completion_command();
/// `bench`, then the commands under it.
std::vector<Command> bench_commands(const Progress& progress);

}  // namespace tierline::cli
