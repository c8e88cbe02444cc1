#include "tierline/cli/run.hpp"

#include <filesystem>
#include <iostream>

#include <unistd.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/parser.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/environment.hpp"
#include "tierline/io/file.hpp"
#include "tierline/report/progress_bar.hpp"
#include "tierline/report/render.hpp"

namespace tierline::cli {
namespace {

/// --format, or else what the name of the --out file suggests.
OutputFormat read_format(const Arguments& arguments) {
  if (const auto format = arguments.choice<OutputFormat>("--format")) return *format;
  const std::string extension =
      lower_case(std::filesystem::path(arguments.text("--out")).extension().string());
  if (extension == ".json") return OutputFormat::json;
  if (extension == ".csv") return OutputFormat::csv;
  return extension == ".md" ? OutputFormat::markdown : OutputFormat::text;
}

std::string render(const Report& report, OutputFormat format, bool colour) {
  switch (format) {
    case OutputFormat::json: return render_json(report);
    case OutputFormat::csv: return render_csv(report);
    case OutputFormat::markdown: return render_markdown(report);
    case OutputFormat::text: break;
  }
  return render_text(report, colour);
}

int answer(const Invocation& invocation, const Console& console) {
  const Arguments& arguments = invocation.arguments;
  const OutputFormat format = read_format(arguments);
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
        {"--format", "FORMAT", "text json csv markdown (default: text, or as --out ends)"});
    command.parameters.push_back({"--out", "FILE", "Write the result here instead of printing it"});
  }
  return commands;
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
