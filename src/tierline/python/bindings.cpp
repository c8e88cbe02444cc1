// tierline._core. The package in python/ turns keywords into command lines, and JSON into objects.
#include <chrono>

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "tierline/cli/run.hpp"
#include "tierline/core/interrupt.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/file.hpp"
#include "tierline/report/render.hpp"

namespace nb = nanobind;

namespace tierline {
namespace {

struct Answer {
  Report report;
  bool failed = false;
};

/// Taking the GIL can wait for other threads, so it is done rarely.
void run_signal_handlers() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next;
  if (Clock::now() < next) return;
  const nb::gil_scoped_acquire held;
  next = Clock::now() + std::chrono::milliseconds(50);
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Python's own strings cannot hold a path that is no UTF-8.
Answer answer_to(const std::vector<nb::bytes>& encoded) {
  std::vector<std::string> words;
  words.reserve(encoded.size());
  for (const nb::bytes& word : encoded) words.emplace_back(word.c_str(), word.size());
  const nb::gil_scoped_release released;
  on_checkpoint = run_signal_handlers;
  try {
    cli::Outcome outcome = cli::outcome_of(words);
    return {std::get<Report>(std::move(outcome.answer)), outcome.gate_failed};
  } catch (const InputError& error) {
    throw InputError(printable(error.cause()), printable(error.remedy()));
  }
}

/// Each with whether it takes a value.
std::map<std::string, bool> flags_of_command(const std::string& name) {
  std::map<std::string, bool> flags;
  for (const cli::Command& command : cli::all_commands()) {
    for (const cli::Parameter& each : command.parameters) {
      if (command.name == name && each.name.starts_with("--"))
        flags[each.name] = each.arity != cli::Parameter::Arity::no_value;
    }
  }
  return flags;
}

}  // namespace
}  // namespace tierline

NB_MODULE(_core, module) {
  using namespace tierline;
  using Released = nb::call_guard<nb::gil_scoped_release>;
  const nb::exception<InputError> input_error(module, "InputError", PyExc_ValueError);
  module.attr("__version__") = TIERLINE_VERSION;
  nb::class_<Answer>(module, "Answer")
      .def_ro("failed", &Answer::failed)
      .def_prop_ro("warnings",
                   [](const Answer& answer) {
                     std::vector<std::string> warnings = answer.report.warnings;
                     for (std::string& warning : warnings) warning = printable(warning);
                     return warnings;
                   })
      .def(
          "render",
          [](const Answer& answer, const std::string& format) {
            return render(answer.report, parse_name<OutputFormat>(format, "format"));
          },
          Released())
      .def(
          "plots", [](const Answer& answer) { return svg_files(answer.report); }, Released())
      .def(
          "save",
          [](const Answer& answer, const std::filesystem::path& path) {
            write_atomically(path, render(answer.report, format_for_file(path.string())));
          },
          Released());
  module.def("ask", answer_to);
  module.def("flags", flags_of_command);
}
