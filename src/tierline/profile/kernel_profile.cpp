#include "tierline/profile/kernel_profile.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

namespace tierline {
namespace {

double weight_of(const KernelStats& kernel) {
  return kernel.counters[Counter::time].value_or(static_cast<double>(kernel.launches));
}

std::string likeness_of(const KernelStats& kernel) {
  std::string key;
  for (const Counter counter : every<Counter>) {
    const auto& value = kernel.counters[counter];
    key +=
        value && counter >= Counter::blocks ? fmt::format("{} ", *value) : std::string(1, value ? '+' : '-');
  }
  return key + kernel.name;
}

}  // namespace

void KernelMerger::add(KernelStats launch) {
  const auto [place, is_new] = m_places.try_emplace(likeness_of(launch), m_kernels.size());
  if (is_new) {
    m_kernels.push_back(std::move(launch));
    return;
  }
  KernelStats& sum = m_kernels[place->second];
  const double both = weight_of(sum) + weight_of(launch);
  const double share = both > 0 ? weight_of(launch) / both : 0;
  for (const Counter counter : every<Counter>) {
    const double term = launch.counters[counter].value_or(0);
    if (auto& value = sum.counters[counter]) *value += is_summed(counter) ? term : (term - *value) * share;
  }
  for (auto& [reason, part] : sum.stalls) part *= 1 - share;
  for (const auto& [reason, part] : launch.stalls) sum.stalls[reason] += part * share;
  sum.launches = checked_add(sum.launches, launch.launches);
}

std::vector<KernelStats> KernelMerger::finish() && {
  std::ranges::stable_sort(m_kernels, std::greater{}, [](const KernelStats& kernel) {
    return kernel.counters[Counter::time].value_or(0);
  });
  return std::move(m_kernels);
}

std::optional<double> total_of(const std::vector<KernelStats>& kernels, Counter counter) {
  std::optional<double> total;
  for (const KernelStats& kernel : kernels) {
    if (const auto value = kernel.counters[counter]) total = total.value_or(0) + *value;
  }
  return total;
}

}  // namespace tierline
