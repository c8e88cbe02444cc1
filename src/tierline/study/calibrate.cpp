#include "tierline/study/calibrate.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/estimate/calibration_file.hpp"
#include "tierline/estimate/validation.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline {
namespace {

constexpr std::size_t user_folds = 10;

/// Broad factors, which a few runs can tell apart. The first scales the whole time.
std::vector<Knob> knobs_within(const Scope& platform, const Sample& sample) {
  using enum Constant;
  std::set<Knob> knobs;
  const auto add = [&](std::string_view part, std::string_view variant, Constant constant, double spread) {
    Knob knob{platform, constant, spread};
    knob.scope.part = part;
    knob.scope.variant = variant;
    knobs.insert(knob);
  };
  add("", "", slowdown, 2);
  add("kernels", "", bandwidth, 0.2);
  add("kernels", "", compute, 0.3);
  add("kernels", "", latency_us, 0.3);
  for (const Observation* observation : sample) {
    for (const auto [part, variant] : classes_in(observation->job.timeline)) {
      const std::string_view name = name_of(part);
      if (is_step(part)) {
        for (const Constant constant : {latency_us, sequence_us, dispatch_us}) add(name, "", constant, 0.6);
      } else if (part <= Part::experts) {
        for (const Constant constant : {bandwidth, compute}) add(name, name_of(variant), constant, 0.15);
      } else {
        add(name, "", slowdown, 0.3);
      }
    }
  }
  return {knobs.begin(), knobs.end()};
}

Count constants_allowed(std::size_t runs) {
  return std::max<Count>(1, static_cast<Count>(runs) / runs_for_each_constant);
}

Calibration fit_platform(const Scope& platform, const Sample& sample) {
  std::vector<Knob> knobs = knobs_within(platform, sample);
  const Count allowed = constants_allowed(sample.size());
  if (allowed == 1) std::erase_if(knobs, [](const Knob& knob) { return !knob.scope.part.empty(); });
  return fit_knobs(sample, built_in_calibration(), knobs, allowed);
}

/// Runs with one floor and as many kinds of step are taken for repeats, whatever their rows call them.
std::string identity_of(const Observation& observation) {
  return fmt::format("{:.9e} {}", observation.job.floor.value, observation.job.timeline.size());
}

Count distinct(std::span<const std::string> names) {
  return std::ssize(std::set(names.begin(), names.end()));
}

/// A range is for other models too, so it comes from fits that left whole models out.
std::vector<Evidence> evidence_of(const Sample& sample, std::span<const Seconds> left_out,
                                  const Calibration& whole) {
  constexpr double least_width = 1.05;
  std::vector<Evidence> all;
  for (const Subject subject : every<Subject>) {
    std::vector<Weighted> ratios;
    std::vector<std::string> identities;
    Evidence coverage;
    for (std::size_t row = 0; row < left_out.size(); ++row) {
      if (subject_of(sample[row]->job, whole) != subject) continue;
      ratios.push_back({sample[row]->measured / left_out[row]});
      identities.push_back(identity_of(*sample[row]));
      add_coverage(coverage, *sample[row], whole);
    }
    if (distinct(identities) < least_runs_for_range) continue;
    Evidence& evidence = all.emplace_back(evidence_from(subject, ratios));
    evidence.low = std::min(evidence.low, 1 / least_width);
    evidence.high = std::max(evidence.high, least_width);
    evidence.covered = coverage.covered;
  }
  return all;
}

CheckedRun checked(const MeasuredRun& run, const Observation& observation) {
  constexpr double odd_ratio = 3;
  constexpr double absurd_ratio = 30;
  const std::string remedy =
      "check its unit, its batch and its format, and that a rate is of the whole batch";
  CheckedRun result{run, observation.job.floor, expected_time(observation, built_in_calibration())};
  const bool is_fast = run.time < result.floor;
  const double ratio = run.time / result.before;
  const std::string finding =
      is_fast ? fmt::format("{} is under the floor of {}", display(run.time), display(result.floor))
              : fmt::format("{} is {} the estimate of {}", display(run.time), display(Factor{ratio}),
                            display(result.before));
  refuse_if(ratio > absurd_ratio || run.time * odd_ratio < result.floor, finding, remedy);
  if (is_fast || ratio > odd_ratio) result.suspicions.push_back(fmt::format("{}; {}", finding, remedy));
  if (!fits(evaluate(run.deployment).capacity))
    result.suspicions.emplace_back("it would not fit at once; check its weights, its batch and its tp");
  return result;
}

}  // namespace

std::string shape_of(const Model& model) { return fmt::format("{} x {}", model.hidden, layer_count(model)); }

Observation observation_of(const MeasuredRun& run, std::string source) {
  return {.job = jobs_of(run.deployment, evaluate(run.deployment))[run.phase],
          .measured = run.time,
          .source = std::move(source)};
}

Calibrated calibrate(const std::vector<MeasuredRun>& runs, const std::string& source) {
  const Calibration& base = built_in_calibration();
  Calibrated result;
  std::vector<Observation> observations;
  std::map<Scope, std::vector<std::size_t>> platforms;
  for (const MeasuredRun& run : runs) {
    Scope scope = era_of(base, timed_engine(run.deployment));
    scope.device = measured_device(platform_of(run.deployment));
    scope.whole_model = true;
    platforms[scope].push_back(observations.size());
    result.runs.push_back(within(
        run.place, [&] { return checked(run, observations.emplace_back(observation_of(run, source))); }));
  }
  for (const auto& entry : platforms) {
    const auto& [scope, rows] = entry;
    Sample sample;
    std::vector<std::string> identities;
    std::vector<std::string> models;
    for (const std::size_t row : rows) {
      models.push_back(shape_of(runs[row].deployment.model));
      sample.push_back(&observations[row]);
      identities.push_back(identity_of(observations[row]));
    }
    const bool has_models = distinct(models) >= least_models_for_range;
    Calibration layer = fit_platform(scope, sample);
    const Calibration whole = layered(base, layer);
    const std::vector<Seconds> left_out =
        left_out_times(sample, has_models ? models : identities, user_folds,
                       [&](const Sample& seen) { return layered(base, fit_platform(entry.first, seen)); });
    if (has_models) layer.evidence = evidence_of(sample, left_out, whole);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      result.runs[rows[i]].fitted = expected_time(*sample[i], whole);
      if (!left_out.empty()) result.runs[rows[i]].left_out = left_out[i];
    }
    CalibratedPlatform platform{.device = sample.front()->job.platform.device[Kinship::own],
                                .era = scope,
                                .runs = std::ssize(rows),
                                .allowed = constants_allowed(rows.size()),
                                .candidates = std::ssize(knobs_within(scope, sample)),
                                .has_range = !layer.evidence.empty()};
    for (const Adjustment& adjustment : layer.adjustments)
      platform.constants += std::ssize(adjustment.factors);
    result.platforms.push_back(platform);
    result.layer = layered(result.layer, layer);
  }
  result.layer.base = built_in_calibration_id();
  return result;
}

}  // namespace tierline
