#include "tierline/estimate/sensitivity.hpp"

namespace tierline {
namespace {

/// Wide enough to see past the small steps that tiles and waves make.
constexpr double nudge = 1e-3;

double time_in_class(const Pass& pass, const Chip& chip, KernelClass kernels, const Constants& constants) {
  double sum = 0;
  for (const auto& calls : pass.stages) {
    for (const Call& call : calls) {
      if (call.kernels != kernels) continue;
      const CallTime time = time_of(call, chip, constants);
      sum += (time.busy + time.latency).value * call.times;
    }
  }
  return sum;
}

/// The seconds that a pass gains when its calls gain one: fewer where stages overlap, or the host is the
/// limit.
double leverage_of(const Pass& pass, const Tuning& tuning) {
  if (!pass.step) return pass.times;
  Tuning slower = tuning;
  double in_calls = 0;
  for (auto& [kernels, constants] : slower.classes) {
    if (kernels.part == pass.step) continue;
    in_calls += time_in_class(pass, tuning.chip, kernels, constants);
    constants[Constant::slowdown] *= 1 + nudge;
  }
  return (total_of(time_of({&pass, 1}, slower)) - total_of(time_of({&pass, 1}, tuning))).value /
         (nudge * in_calls);
}

}  // namespace

std::vector<Constants> slopes_of(const Timeline& timeline, Tuning tuning,
                                 std::span<const std::vector<Constant>> wanted) {
  std::vector<Constants> slopes(tuning.classes.size());
  for (const Pass& pass : timeline) {
    // In training much is hidden, so the calls of a pass do not all count alike.
    const bool is_uneven = pass.step == Part::training_step;
    const double leverage = is_uneven ? 0 : leverage_of(pass, tuning);
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      const KernelClass kernels = tuning.classes[i].first;
      Constants& constants = tuning.classes[i].second;
      // Timing a class alone is far quicker than timing the pass.
      const auto time = [&] {
        return kernels.part == pass.step || is_uneven
                   ? total_of(time_of({&pass, 1}, tuning)).value
                   : leverage * time_in_class(pass, tuning.chip, kernels, constants);
      };
      const double before = time();
      if (before == 0) continue;
      for (const Constant constant : wanted[i]) {
        const double kept = std::exchange(constants[constant], constants[constant] * (1 + nudge));
        slopes[i][constant] += (time() - before) / nudge;
        constants[constant] = kept;
      }
    }
  }
  return slopes;
}

}  // namespace tierline
