#include "tierline/probe/probe.hpp"

#include <cmath>

#include <fmt/core.h>
#include <fmt/ranges.h>

#include "tierline/machine/catalogue.hpp"

namespace tierline {
namespace {

void add_doubts(std::vector<std::string>& doubts, const Survey& survey) {
  const char* const kind = is_gpu(survey) ? "GPU" : "CPU";
  for (const Check& check : survey.checks) {
    if (check.status == Check::Status::failed)
      doubts.push_back(fmt::format("On the {}, \"{}\" failed: {}.", kind, check.name, check.reason));
  }
  if (!survey.noise.empty())
    doubts.push_back(fmt::format("The {} was too noisy to trust: {}.", kind, fmt::join(survey.noise, "; ")));
  if (!survey.limits.empty())
    doubts.push_back(
        fmt::format("The probe of the {} was limited: {}.", kind, fmt::join(survey.limits, "; ")));
}

}  // namespace

std::string device_name(const Survey& survey) {
  const std::string& processor = survey.environment.processor;
  return is_gpu(survey) ? processor : fmt::format("{}, {}", processor, count_of(survey.units, "thread"));
}

const Machine* datasheet_for(const Survey& survey) {
  constexpr double most_capacity_error = 0.15;  // ECC can take an eighth
  const Machine* known = find_by_driver_name(survey.environment.processor);
  if (known == nullptr || value_of(known->units).value_or(survey.units) != survey.units) return nullptr;
  const double capacity = survey.levels.back().capacity.value_or(Bytes{}) / memory_capacity(*known);
  return std::abs(capacity - 1) <= most_capacity_error ? known : nullptr;
}

std::vector<std::string> doubts_about(const Probe& probe) {
  std::vector<std::string> doubts;
  if (probe.gpu) add_doubts(doubts, *probe.gpu);
  add_doubts(doubts, probe.cpu);
  return doubts;
}

bool describes_a_device(const Probe& probe) {
  const Survey& device = device_of(probe);
  return device.levels.back().capacity && read_rate(device, Resource::memory) &&
         peak_rate(device, Precision::fp32);
}

}  // namespace tierline
