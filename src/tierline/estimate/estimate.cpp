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

Subject subject_with(const Platform& platform, const Timed& work) {
  if (work.subject) return *work.subject;
  if (!platform.whole_model) return operator_subject(work.classes.front());
  const auto is_run_by = [&](EngineKind kind) { return platform.engine && platform.engine->kind == kind; };
  if (is_run_by(EngineKind::torchtitan)) return Subject::torchtitan;
  if (trains(platform)) return Subject::training;
  const bool prefills = work.prompts > total_of(work.timing) / 2;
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

std::vector<KernelClass> main_classes(const Timed& work) {
  const Seconds least = total_of(work.timing) * least_share;
  std::vector<KernelClass> classes = work.classes;
  std::erase_if(classes, [&](KernelClass each) {
    return is_step(each.part) || time_in(work.timing, each.part) < least;
  });
  return classes;
}

std::vector<Premise> premises_of(const Platform& platform, const Calibration& calibration,
                                 std::span<const KernelClass> classes) {
  std::vector<Premise> premises = premises_on(platform, calibration);
  for (const auto [part, variant] : classes) {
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
    const std::string& own = platform.device[Kinship::own];
    const bool can_vouch = platform.whole_model && !own.empty();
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

Timed timed(const Job& job, const Calibration& calibration) {
  return Estimator(job.platform, job.chip, calibration).time(job);
}

}  // namespace

void add(Timed& sum, const Timed& term, double times) {
  add(sum.timing, term.timing, times);
  sum.prompts += term.prompts * times;
  for (const KernelClass kernels : term.classes) add_once(sum.classes, kernels);
}

Timed Estimator::time(std::span<const Pass> timeline) {
  Timed work{.classes = classes_in(timeline)};
  std::vector<KernelClass> unknown;
  for (const KernelClass kernels : work.classes) {
    if (std::ranges::count(m_tuning.classes, kernels, &std::pair<KernelClass, Constants>::first) == 0)
      unknown.push_back(kernels);
  }
  if (!unknown.empty()) {
    std::ranges::copy(tuning_for(*m_calibration, m_platform, m_tuning.chip, unknown).classes,
                      std::back_inserter(m_tuning.classes));
  }
  for (const Pass& pass : timeline) {
    const Timing timing = time_of({&pass, 1}, m_tuning);
    add(work.timing, timing, 1);
    if (pass.step == Part::prefill_step) work.prompts += total_of(timing);
  }
  return work;
}

Timed Estimator::time(const Job& job) {
  Timed work = time(job.timeline);
  work.subject = job.subject;
  return work;
}

Seconds Estimator::expected_time(std::span<const Pass> timeline, Seconds floor) {
  return std::max(total_of(time(timeline).timing), floor);
}

Estimate Estimator::estimate(const Timed& work, Seconds floor, std::span<const Gap> gaps, Seconds at_least) {
  const Timing& timing = work.timing;
  const Seconds total = total_of(timing);
  // The floor starts with cold caches, and an estimate never claims more.
  Estimate result{.time = std::max({total, floor, at_least}), .floor = floor};
  for (const Part part : every<Part>) {
    result.by_part[part] = time_in(timing, part) * (result.time / total);
    result.overheads += is_step(part) ? timing.busy[part] : timing.latency[part];
  }
  result.overheads = std::min(result.overheads, result.time - result.floor);
  result.lost = std::max(result.time - result.floor - result.overheads, Seconds{});

  const auto [known, is_new] = m_standings.try_emplace({subject_with(m_platform, work), main_classes(work)});
  Standing& standing = known->second;
  if (is_new) {
    const auto& [subject, classes] = known->first;
    const std::vector<Premise> premises = premises_of(m_platform, *m_calibration, classes);
    standing.evidence = evidence_for(*m_calibration, subject, premises);
    standing.gaps = gaps_in(standing.evidence, premises);
  }
  result.gaps = standing.gaps;
  for (const Gap& gap : gaps) add_once(result.gaps, gap);
  set_range(result, standing.evidence, *m_calibration);
  return result;
}

Timing time_of(const Job& job, const Calibration& calibration) { return timed(job, calibration).timing; }

Subject subject_of(const Job& job, const Calibration& calibration) {
  return subject_with(job.platform, timed(job, calibration));
}

std::vector<Scope> covered_by(const Job& job, const Calibration& calibration) {
  std::vector<Scope> scopes;
  for (const Premise& premise :
       premises_of(job.platform, calibration, main_classes(timed(job, calibration)))) {
    if (premise.scope != Scope{}) scopes.push_back(premise.scope);
  }
  return scopes;
}

Estimate estimate(const Job& job, const Calibration& calibration) {
  Estimator estimator(job.platform, job.chip, calibration);
  return estimator.estimate(estimator.time(job), job.floor, job.gaps);
}

}  // namespace tierline
