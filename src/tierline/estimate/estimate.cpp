#include "tierline/estimate/estimate.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace tierline {
namespace {

/// Work that takes less of the time than this is no reason for doubt, and a measurement says little about it.
constexpr double least_share = 0.1;

Seconds time_in(const Timing& timing, Part part) { return timing.busy[part] + timing.latency[part]; }

Subject operator_subject(KernelClass kernels) {
  switch (kernels.part) {
    case Part::matmul: return kernels.variant <= Variant::fp32 ? Subject::matmul : Subject::quantized_matmul;
    case Part::experts: return Subject::experts;
    case Part::attention:
    case Part::decode_attention: return Subject::attention;
    case Part::streaming:
    case Part::recurrence: return Subject::streaming;
    default: return Subject::collective;
  }
}

Subject subject_with(const Job& job, const Tuning& tuning, Seconds total) {
  const Platform& platform = job.platform;
  if (!platform.whole_model) return operator_subject(tuning.classes.front().first);
  const auto is_run_by = [&](EngineKind kind) { return platform.engine && platform.engine->kind == kind; };
  Timeline prompts;
  std::ranges::copy_if(job.timeline, std::back_inserter(prompts),
                       [](const Pass& pass) { return pass.step == Part::prefill_step; });
  const bool prefills = total_of(time_of(prompts, tuning)) > total / 2;
  if (is_cpu(platform)) return prefills ? Subject::cpu_prefill : Subject::cpu_decode;
  if (is_run_by(EngineKind::transformers)) return Subject::eager;
  if (is_run_by(EngineKind::llama_cpp))
    return prefills ? Subject::llama_cpp_prefill : Subject::llama_cpp_decode;
  return prefills ? Subject::engine_prefill : Subject::engine_decode;
}

/// One thing that an estimate rests on, and the scope of the measurements that would vouch for it.
struct Premise {
  Gap gap;
  Scope scope;
};

std::vector<Premise> premises_of(const Job& job, const Calibration& calibration, const Tuning& tuning,
                                 const Timing& timing) {
  const Platform& platform = job.platform;
  const std::string& architecture = platform.device[Kinship::architecture];
  const std::string& kin = architecture.empty() ? platform.device[Kinship::vendor] : architecture;
  std::vector<Premise> premises;
  const auto add = [&](Doubt doubt, const std::string& about, const Scope& scope) {
    premises.push_back({Gap{doubt, about}, scope});
  };
  add(Doubt::architecture, platform.device[Kinship::own], {.device = kin});
  add(Doubt::device, platform.device[Kinship::own], {.device = platform.device[Kinship::product]});
  if (platform.engine) {
    const Scope era = era_of(calibration, *platform.engine);
    add(Doubt::engine, era.engine, era);
  }
  for (const auto& each : tuning.classes) {
    const auto [part, variant] = each.first;
    if (is_step(part) || time_in(timing, part) < total_of(timing) * least_share) continue;
    const std::string work(name_of(part));
    add(Doubt::work, work, {.part = work});
    // Only the user's own runs can vouch for the host.
    if (part == Part::pcie) {
      const std::string& own = platform.device[Kinship::own];
      add(Doubt::host, work,
          platform.whole_model && !own.empty() ? Scope{.device = own, .part = work} : Scope{});
    }
    if (variant != Variant::any) {
      const std::string format(name_of(variant));
      add(Doubt::format, fmt::format("{} {}", format, work), {.part = work, .variant = format});
    }
  }
  return premises;
}

bool covers(const Evidence& evidence, const Scope& scope) {
  return scope != Scope{} && std::ranges::count(evidence.covered, scope) > 0;
}

/// The user's own evidence, if it is of this device and this engine; else the built-in.
Evidence evidence_for(const Calibration& calibration, Subject subject, std::span<const Premise> premises) {
  std::optional<Evidence> chosen;
  for (const Evidence& each : calibration.evidence) {
    if (each.subject != subject) continue;
    if (!chosen) {
      chosen = each;
    } else if (std::ranges::all_of(premises, [&](const Premise& premise) {
                 const Doubt doubt = premise.gap.doubt;
                 return (doubt != Doubt::device && doubt != Doubt::engine) || covers(each, premise.scope);
               })) {
      chosen->rows = each.rows;
      chosen->low = each.low;
      chosen->high = each.high;
      chosen->covered.insert(chosen->covered.end(), each.covered.begin(), each.covered.end());
    }
  }
  return chosen.value_or(Evidence{});
}

/// A wider doubt stands for the narrower one that it implies.
std::vector<Gap> gaps_in(const Evidence& evidence, std::span<const Premise> premises) {
  std::vector<Gap> gaps;
  const auto is_covered = [&](const Premise& premise) { return covers(evidence, premise.scope); };
  const bool knows_device = is_covered(premises[1]);
  for (const Premise& premise : premises) {
    const Doubt doubt = premise.gap.doubt;
    const bool is_implied = (doubt == Doubt::architecture && knows_device) ||
                            (doubt == Doubt::device && !is_covered(premises[0])) ||
                            (doubt == Doubt::format && !covers(evidence, {.part = premise.scope.part}));
    if (!is_implied && !is_covered(premise) && std::ranges::count(gaps, premise.gap) == 0)
      gaps.push_back(premise.gap);
  }
  return gaps;
}

/// Doubts are taken as independent errors of the logarithm, so their squares add.
void set_range(Estimate& estimate, const Evidence& evidence, const Calibration& calibration) {
  double added = 0;
  for (const Doubt doubt : every<Doubt>) {
    if (std::ranges::count(estimate.gaps, doubt, &Gap::doubt) == 0) continue;
    const double factor = std::max({evidence.widening[doubt], calibration.least_widening[doubt], 1.0});
    const double share = doubt == Doubt::host ? estimate.by_part[Part::pcie] / estimate.time : 1;
    added = std::hypot(added, std::log1p(share * (factor - 1)));
  }
  estimate.rows = evidence.rows;
  estimate.low =
      std::max(estimate.floor, estimate.time / std::exp(std::hypot(std::log(evidence.low), added)));
  estimate.high = estimate.time * std::exp(std::hypot(std::log(evidence.high), added));
}

Tuning tuning_of(const Job& job, const Calibration& calibration) {
  return tuning_for(calibration, job.platform, job.chip, classes_in(job.timeline));
}

}  // namespace

Timing time_of(const Job& job, const Calibration& calibration) {
  return time_of(job.timeline, tuning_of(job, calibration));
}

Subject subject_of(const Job& job, const Calibration& calibration) {
  const Tuning tuning = tuning_of(job, calibration);
  return subject_with(job, tuning, total_of(time_of(job.timeline, tuning)));
}

std::vector<Scope> covered_by(const Job& job, const Calibration& calibration) {
  const Tuning tuning = tuning_of(job, calibration);
  std::vector<Scope> scopes;
  for (const Premise& premise : premises_of(job, calibration, tuning, time_of(job.timeline, tuning))) {
    if (premise.scope != Scope{}) scopes.push_back(premise.scope);
  }
  return scopes;
}

Estimate estimate(const Job& job, const Calibration& calibration, Seconds at_least) {
  const Tuning tuning = tuning_of(job, calibration);
  const Timing timing = time_of(job.timeline, tuning);
  const Seconds total = total_of(timing);

  // The floor starts with cold caches, and an estimate never claims more.
  Estimate result{.time = std::max({total, job.floor, at_least}), .floor = job.floor};
  for (const Part part : every<Part>) {
    result.by_part[part] = time_in(timing, part) * (result.time / total);
    result.overheads += is_step(part) ? timing.busy[part] : timing.latency[part];
  }
  result.overheads = std::min(result.overheads, result.time - result.floor);
  result.lost = std::max(result.time - result.floor - result.overheads, Seconds{});

  const std::vector<Premise> premises = premises_of(job, calibration, tuning, timing);
  const Evidence evidence = evidence_for(calibration, subject_with(job, tuning, total), premises);
  result.gaps = gaps_in(evidence, premises);
  for (const Gap& gap : job.gaps) {
    if (std::ranges::count(result.gaps, gap) == 0) result.gaps.push_back(gap);
  }
  set_range(result, evidence, calibration);
  return result;
}

}  // namespace tierline
