#include "tierline/estimate/estimate.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/vectors.hpp"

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
  std::vector<Scope> wider;  ///< a doubt about one of these stands for this one too
  Scope narrower;            ///< vouches for it as well
};

std::vector<Premise> premises_on(const Platform& platform, const Calibration& calibration) {
  const std::string& name = platform.device[Kinship::own];
  const std::string& architecture = platform.device[Kinship::architecture];
  const Scope kin{.device = architecture.empty() ? platform.device[Kinship::vendor] : architecture};
  const Scope device{.device = measured_device(platform)};
  std::vector<Premise> premises{{Gap{Doubt::architecture, name}, kin, {}, device},
                                {Gap{Doubt::device, name}, device, {kin}}};
  if (!platform.engine) return premises;
  const Scope era = era_of(calibration, *platform.engine);
  Scope both = era;
  both.device = device.device;
  premises.push_back({Gap{Doubt::engine, era.engine}, era});
  premises.push_back({Gap{Doubt::device, fmt::format("{} under this release of {}", name, era.engine)},
                      both,
                      {device, era}});
  return premises;
}

std::vector<Premise> premises_of(const Job& job, const Calibration& calibration, const Tuning& tuning,
                                 const Timing& timing) {
  std::vector<Premise> premises = premises_on(job.platform, calibration);
  for (const auto& each : tuning.classes) {
    const auto [part, variant] = each.first;
    if (is_step(part) || time_in(timing, part) < total_of(timing) * least_share) continue;
    const std::string work(name_of(part));
    const std::string format(name_of(variant));
    premises.push_back({Gap{Doubt::work, work}, {.part = work}});
    if (variant != Variant::any) {
      premises.push_back({Gap{Doubt::format, fmt::format("{} {}", format, work)},
                          {.part = work, .variant = format},
                          {{.part = work}}});
    }
    if (part != Part::pcie) continue;
    // Only the user's own runs can vouch for the host.
    const std::string& own = job.platform.device[Kinship::own];
    const bool can_vouch = job.platform.whole_model && !own.empty();
    premises.push_back({Gap{Doubt::host, work}, can_vouch ? Scope{.device = own, .part = work} : Scope{}});
  }
  return premises;
}

bool covers(const Evidence& evidence, const Scope& scope) {
  return scope != Scope{} && std::ranges::count(evidence.covered, scope) > 0;
}

std::vector<Gap> gaps_in(const Evidence& evidence, std::span<const Premise> premises) {
  std::vector<Gap> gaps;
  const auto is_covered = [&](const Scope& scope) { return covers(evidence, scope); };
  for (const auto& [gap, scope, wider, narrower] : premises) {
    if (!is_covered(scope) && !is_covered(narrower) && std::ranges::all_of(wider, is_covered))
      add_once(gaps, gap);
  }
  return gaps;
}

/// The built-in evidence comes first. The user's counts if it is of this device and this engine, and narrows
/// the range only if it leaves no doubt.
Evidence evidence_for(const Calibration& calibration, Subject subject, std::span<const Premise> premises) {
  std::optional<Evidence> chosen;
  for (const Evidence& each : calibration.evidence) {
    if (each.subject != subject) continue;
    if (!chosen) {
      chosen = each;
      continue;
    }
    const std::vector<Gap> gaps = gaps_in(each, premises);
    if (std::ranges::any_of(gaps, [](const Gap& gap) { return gap.doubt <= Doubt::engine; })) continue;
    chosen->rows = each.rows + (gaps.empty() ? 0 : chosen->rows);
    chosen->low = gaps.empty() ? each.low : std::min(each.low, chosen->low);
    chosen->high = gaps.empty() ? each.high : std::max(each.high, chosen->high);
    chosen->covered.insert(chosen->covered.end(), each.covered.begin(), each.covered.end());
  }
  return chosen.value_or(Evidence{});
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
  for (const Gap& gap : job.gaps) add_once(result.gaps, gap);
  set_range(result, evidence, calibration);
  return result;
}

}  // namespace tierline
