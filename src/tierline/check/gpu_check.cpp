#include "tierline/check/gpu_check.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/cli/exit_code.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/gpu/survey.hpp"
#include "tierline/io/file.hpp"
#include "tierline/report/render.hpp"
#include "tierline/report/survey_evidence.hpp"

namespace tierline {
namespace {

constexpr std::string_view check_help =
    R"(Checks every CUDA kernel of tierline against its reference, times it, and writes JSON.
Usage: tierline-gpu-check [--gpu N] [--quick] [--memory SIZE] [--out FILE]

  --gpu N        Which GPU, from 0 (default: 0)
  --quick        Fewer sizes and samples, as for a run under compute-sanitizer
  --memory SIZE  Use at most this much of the GPU
  --out FILE     Write the result here instead of printing it

Exit code 0: no check failed. 1: one did, or no GPU can be used. 2: bad input.
)";

struct CheckOptions {
  int gpu = 0;
  Scope scope;
  std::optional<std::string> out;
};

CheckOptions read_check_options(std::span<const std::string> words) {
  CheckOptions options{.scope =
                           scope_at(std::ranges::count(words, "--quick") > 0 ? Depth::quick : Depth::full)};
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string flag = word->substr(0, word->find('='));
    if (*word == "--quick") continue;
    refuse_if(flag != "--gpu" && flag != "--memory" && flag != "--out",
              "unexpected argument " + in_quotes(*word), "see --help");
    const bool is_apart = flag == *word;
    if (is_apart) ++word;
    refuse_if(word == words.end(), flag + " needs a value", "see --help");
    const std::string value = word->substr(is_apart ? 0 : flag.size() + 1);
    within(flag, [&] {
      if (flag == "--gpu") options.gpu = static_cast<int>(parse_count(value, 0, limits::devices));
      if (flag == "--memory") options.scope.memory = parse_probe_memory(value);
      if (flag == "--out" && value != "-") require_writable(options.out.emplace(value));
    });
  }
  return options;
}

/// How well tuned the kernels are. A miss is no failure, since a busy GPU would cause one too.
Table goal_table(const Survey& survey) {
  Table table{.path = "goals", .nesting = Nesting::by_row, .columns = {{"ratio"}, {"least"}, {"met"}}};
  const auto add = [&](const char* name, std::optional<ByteRate> rate, std::optional<ByteRate> mark,
                       Factor least) {
    if (rate && mark)
      table.rows.push_back({name, {Factor{*rate / *mark}, least, *rate / *mark >= least.value}});
  };
  const auto memory = read_rate(survey, Resource::memory);
  add("memory_over_driver_copy", memory,
      survey.driver_copy ? std::optional(moved_rate(*survey.driver_copy)) : std::nullopt, {1});
  add("l2_over_memory", read_rate(survey, Resource::l2), memory, {1.25});
  return table;
}

Prose check_verdict(std::string sentence) {
  return {.path = "verdict", .style = Prose::Style::verdict, .sentences = {std::move(sentence)}};
}

/// The report, and whether it is a pass.
std::pair<Report, bool> check_gpu(const CheckOptions& options, std::ostream& log) {
  Report report{.command = "gpu-check"};
  const auto nothing_checked = [&](std::string_view reason) {
    report.sections.emplace_back(check_verdict(fmt::format("Nothing was checked: {}.", reason)));
    return std::pair(report, false);
  };
  const gpu::Census census = gpu::take_census();
  if (census.gpus == 0) return nothing_checked(census.absence);
  refuse_if(options.gpu >= census.gpus,
            fmt::format("--gpu {}: this process sees {}", options.gpu, count_of(census.gpus, "GPU")),
            "they are numbered from 0");
  Survey survey;
  try {
    // A line for each step, so that a log shows where a GPU hung.
    survey = gpu::survey(options.gpu, options.scope, [&](std::string_view doing, double done) {
      if (done < 1) log << fmt::format("{:3.0f}% {}\n", 100 * done, doing) << std::flush;
    });
  } catch (const InputError& error) {
    return nothing_checked(error.what());
  }
  const auto count = [&](Check::Status status) {
    return std::ranges::count(survey.checks, status, &Check::status);
  };
  report.sections.emplace_back(check_verdict(fmt::format(
      "{}: {} passed, {} skipped, {} failed.", survey.environment.processor, count(Check::Status::passed),
      count(Check::Status::skipped), count(Check::Status::failed))));
  report.sections.emplace_back(goal_table(survey));
  add_findings(report, {survey});
  add_evidence(report, {survey});
  report.warnings = survey.noise;
  report.warnings.insert(report.warnings.end(), survey.limits.begin(), survey.limits.end());
  return {report, !has_failures(survey.checks)};
}

}  // namespace

int run_gpu_check(std::span<const std::string> words, std::ostream& out, std::ostream& err) {
  const auto program = [&] {
    if (std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0) {
      out << check_help;
      return cli::exit_answered;
    }
    const CheckOptions options = read_check_options(words);
    auto [report, has_passed] = check_gpu(options, err);
    Table outcome = field_table("", "");
    add_field(outcome, "passed", "", has_passed);
    report.sections.insert(report.sections.begin(), outcome);
    err << printable(std::get<Prose>(report.sections[1]).sentences.front()) << '\n';
    if (options.out) {
      write_atomically(*options.out, render_json(report));
    } else {
      cli::print(render_json(report), out);
    }
    return has_passed ? cli::exit_answered : cli::exit_gate_failed;
  };
  return cli::exit_code_of(program, err);
}

}  // namespace tierline
