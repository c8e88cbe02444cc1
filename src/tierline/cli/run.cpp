#include "tierline/cli/run.hpp"

#include <filesystem>
#include <iostream>
#include <set>

#include <fmt/core.h>
#include <unistd.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/parser.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/environment.hpp"
#include "tierline/io/file.hpp"
#include "tierline/report/progress_bar.hpp"
#include "tierline/report/render.hpp"

namespace tierline::cli {
namespace {

/// --against may be replaced by its successor.
void require_inputs_kept(const Invocation& invocation) {
  std::vector<std::filesystem::path> inputs;
  for (const char* name :
       {"MODEL", "--device", "--draft", "--calibration", "--trace", "CONTRACT", "WORKLOAD"}) {
    for (const std::string& value : invocation.arguments.all(name)) {
      if (path_exists(value)) inputs.emplace_back(value);
    }
  }
  require_apart(invocation.arguments, {"--out", "--save", "--timeline"}, inputs);
}

void write_plots(const Report& report, const std::filesystem::path& folder, std::ostream& err) {
  const auto files = svg_files(report);
  if (files.empty()) err << "warning: This answer has no plots.\n";
  std::error_code shown_by_writing;
  if (!files.empty()) std::filesystem::create_directories(folder, shown_by_writing);
  for (const auto& [name, text] : files) write_atomically(folder / (name + ".svg"), text);
  std::set<std::string> others;
  for (const auto& entry : std::filesystem::directory_iterator(folder, shown_by_writing)) {
    if (entry.path().extension() == ".svg" && !files.contains(entry.path().stem()))
      others.insert(printable(entry.path().filename().string()));
  }
  if (!others.empty())
    err << fmt::format("warning: The folder has plots that are not of this answer, such as {}.\n",
                       *others.begin());
}

int answer(const Invocation& invocation, const Console& console) {
  const Arguments& arguments = invocation.arguments;
  const auto chosen = arguments.choice<OutputFormat>("--format");
  const OutputFormat format = chosen ? *chosen : format_for_file(arguments.text("--out"));
  require_inputs_kept(invocation);
  const bool to_file = arguments.has("--out") && arguments.text("--out") != "-";
  const Outcome outcome = invocation.command->run(arguments);
  const auto* report = std::get_if<Report>(&outcome.answer);
  const std::string text = report != nullptr ? render(*report, format, console.colour && !to_file)
                                             : std::get<std::string>(outcome.answer);
  if (to_file) {
    write_atomically(arguments.text("--out"), text);
  } else {
    print(text, console.out);
  }
  if (report != nullptr) {
    if (arguments.has("--plots")) write_plots(*report, arguments.text("--plots"), console.err);
    for (const std::string& warning : report->warnings)
      console.err << "warning: " << printable(warning) << '\n';
  }
  return outcome.gate_failed ? exit_gate_failed : exit_answered;
}

}  // namespace

Console standard_console() {
  const auto is_terminal = [](int file) { return isatty(file) == 1 && environment({"TERM"}) != "dumb"; };
  return {std::cout, std::cerr, is_terminal(STDOUT_FILENO) && !environment({"NO_COLOR"}),
          is_terminal(STDERR_FILENO)};
}

std::vector<Command> all_commands(const Progress& progress, const Prober& prober) {
  std::vector<Command> commands{explain_command(),       fit_command(),   simulate_command(progress),
                                sweep_command(progress), train_command(), model_command(),
                                devices_command()};
  for (Command& command : op_commands()) commands.push_back(std::move(command));
  commands.push_back(inspect_command());
  for (Command& command : kernel_commands()) commands.push_back(std::move(command));
  commands.push_back(reconcile_command());
  commands.push_back(check_command());
  commands.push_back(calibrate_command());
  commands.push_back(audit_command());
  commands.push_back(probe_command(progress, prober));
  for (Command& command : bench_commands(progress)) commands.push_back(std::move(command));
  for (Command& command : commands) {
    if (!command.run) continue;
    command.parameters.push_back(
        {"--format", "FORMAT", "text json csv markdown html (default: text, or as --out ends)"});
    command.parameters.push_back({"--out", "FILE", "Write the result here instead of printing it"});
    command.parameters.push_back({"--plots", "FOLDER", "Also write its plots there, as SVG"});
  }
  commands.push_back(ui_command());
  commands.push_back(completion_command());
  return commands;
}

Outcome outcome_of(std::span<const std::string> words) {
  const std::vector<Command> commands = all_commands();
  const auto request = parse(commands, words);
  const auto* invocation = std::get_if<Invocation>(&request);
  if (invocation == nullptr) return {std::get<std::string>(request)};
  require_inputs_kept(*invocation);
  return invocation->command->run(invocation->arguments);
}

int run(std::span<const std::string> words, const Console& console, const Prober& prober) {
  const auto program = [&] {
    ProgressBar bar(console.err);
    const std::vector<Command> commands =
        all_commands(console.shows_progress ? Progress(std::ref(bar)) : ignore_progress, prober);
    const auto request = parse(commands, words);
    if (const auto* invocation = std::get_if<Invocation>(&request)) return answer(*invocation, console);
    print(std::get<std::string>(request), console.out);
    return exit_answered;
  };
  return exit_code_of(program, console.err);
}

}  // namespace tierline::cli
