#include "tierline/diagnose/diagnosis.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace tierline {

Stake stake_of(Seconds time, Seconds whole) {
  return {time, Share{whole.value > 0 ? std::clamp(time / whole, 0.0, 1.0) : 0}};
}

std::string gain_from(const Stake& stake) {
  constexpr double nearly_all = 0.99;
  const double share = stake.share.value_or(Share{}).value;
  if (share > nearly_all) return "Nearly all of the time that was recorded.";
  return fmt::format("Up to {} overall, if all of that time went.", display(Factor{1 / (1 - share)}));
}

void rank(std::vector<Finding>& findings, Share least) {
  std::erase_if(findings,
                [&](const Finding& finding) { return finding.stake.share.value_or(least) < least; });
  std::ranges::stable_sort(findings, std::greater{}, [](const Finding& finding) {
    return finding.stake.share.value_or(Share{}).value;
  });
}

std::string share_text(double part, double whole) { return display(Share{whole > 0 ? part / whole : 0}); }

}  // namespace tierline
