#include "tierline/check/gpu_check.hpp"

#include <algorithm>
#include <iterator>
#include <tuple>

#include <fmt/core.h>

#include "tierline/cli/exit_code.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/gpu/kernel_trials.hpp"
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
  SurveyScope scope;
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
Table goal_table(const Survey& survey, std::span<const gpu::KernelTiming> timings) {
  Table table{.path = "goals", .nesting = Nesting::by_row, .columns = {{"ratio"}, {"least"}, {"met"}}};
  const auto add = [&](const std::string& name, const auto& rate, const auto& mark, Factor least) {
    if (rate && mark)
      table.rows.push_back({name, {Factor{*rate / *mark}, least, *rate / *mark >= least.value}});
  };
  const auto memory = read_rate(survey, Resource::memory);
  const auto copy = survey.driver_copy ? std::optional(moved_rate(*survey.driver_copy)) : std::nullopt;
  add("memory_over_driver_copy", memory, copy, {1});
  add("l2_over_memory", read_rate(survey, Resource::l2), memory, {1.25});
  for (const auto& [name, shape, reading] : timings) {
    if (reading.work.moved.value > 0)
      add(name + "_over_driver_copy", std::optional(moved_rate(reading)), copy, {0.85});
  }
  const auto flop_rate_of = [&](const char* name) {
    const auto timing = std::ranges::find(timings, name, &gpu::KernelTiming::name);
    return timing == timings.end() ? std::nullopt : std::optional(flop_rate(timing->reading));
  };
  add("tensor_gemm_over_cublas", flop_rate_of(gpu::tensor_gemm_name), flop_rate_of(gpu::cublas_gemm_name),
      {0.5});
  return table;
}

Table kernel_table(std::span<const gpu::KernelTiming> timings) {
  Table table{.path = "kernels",
              .nesting = Nesting::by_row,
              .columns = {{"shape"}, {"bytes"}, {"median_s"}, {"spread"}, {"bytes_per_s"}, {"flops_per_s"}}};
  const auto if_any = [](auto rate) { return rate.value > 0 ? Value(rate) : Value(Blank{}); };
  for (const auto& [name, shape, reading] : timings) {
    table.rows.push_back({name,
                          {shape, reading.size, reading.time.median, reading.time.spread,
                           if_any(moved_rate(reading)), if_any(flop_rate(reading))}});
  }
  return table;
}

/// The probe, with the checks and the limits of the kernel library added to its own.
std::pair<Survey, std::vector<gpu::KernelTiming>> run_every_kernel(const CheckOptions& options,
                                                                   std::ostream& log) {
  // A line for each step, so that a log shows where a GPU hung.
  const Progress progress = [&](std::string_view doing, double done) {
    if (!doing.empty()) log << fmt::format("{:3.0f}% {}\n", 100 * done, doing) << std::flush;
  };
  // Made first, since after a fault in the probe the GPU would answer nothing.
  gpu::KernelTrials trials(options.gpu, options.scope);
  Survey survey = gpu::survey(options.gpu, options.scope, part_of(progress, 0, 0.5));
  std::ranges::copy(run_tasks(trials.tasks(), part_of(progress, 0.5, 1)), std::back_inserter(survey.checks));
  std::ranges::copy(trials.limits(), std::back_inserter(survey.limits));
  return {survey, trials.timings()};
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
  std::vector<gpu::KernelTiming> timings;
  try {
    std::tie(survey, timings) = run_every_kernel(options, log);
  } catch (const InputError& error) {
    return nothing_checked(error.what());
  }
  const auto count = [&](Check::Status status) {
    return std::ranges::count(survey.checks, status, &Check::status);
  };
  report.sections.emplace_back(check_verdict(fmt::format(
      "{}: {} passed, {} skipped, {} failed.", survey.environment.processor, count(Check::Status::passed),
      count(Check::Status::skipped), count(Check::Status::failed))));
  report.sections.emplace_back(goal_table(survey, timings));
  report.sections.emplace_back(kernel_table(timings));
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
