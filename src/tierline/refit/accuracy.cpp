#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "tierline/core/display.hpp"
#include "tierline/estimate/validation.hpp"
#include "tierline/refit/refit.hpp"

namespace tierline::refit {
namespace {

/// "4.1 / 14": the median and the 90th percentile of the error in percent.
std::string error_cell(std::span<const Tested> tests, LeftOut left_out) {
  std::map<std::string, double> sizes;
  for (const Tested& test : tests) ++sizes[test.measurement->stratum];
  std::vector<Weighted> errors;
  for (const auto& [measurement, estimates] : tests) {
    if (estimates[left_out].value > 0)
      errors.push_back({100 * std::abs((estimates[left_out] / measurement->measured) - 1),
                        1 / sizes[measurement->stratum]});
  }
  return errors.empty() ? "-" : fmt::format("{:.1f} / {:.0f}", quantile(errors, 0.5), quantile(errors, 0.9));
}

double miss_of(const Tested& test) {
  return std::abs(std::log(test.estimates[LeftOut::nothing] / test.measurement->measured));
}

}  // namespace

std::string accuracy_tables(std::span<const Tested> tests) {
  std::map<std::string, std::vector<Tested>> by_heading;
  for (const Tested& test : tests) by_heading[test.measurement->heading].push_back(test);
  std::string errors =
      fmt::format("| Left out | Rows | {} |\n| --- | --: |", fmt::join(enum_names<LeftOut>, " | "));
  for (std::size_t i = 0; i < every<LeftOut>.size(); ++i) errors += " --: |";
  std::string worst = "| | Worst case | Measured | Estimate |\n| --- | --- | --: | --: |\n";
  for (const auto& [heading, own] : by_heading) {
    errors += fmt::format("\n| {} | {} |", heading, display(std::ssize(own)));
    for (const LeftOut left_out : every<LeftOut>) errors += fmt::format(" {} |", error_cell(own, left_out));
    const Tested test = std::ranges::max(own, {}, miss_of);
    worst += fmt::format("| {} | {} | {} | {} |\n", heading, test.measurement->label,
                         display(test.measurement->measured), display(test.estimates[LeftOut::nothing]));
  }
  return errors + "\n\n" + worst;
}

std::string residuals_csv(std::span<const Tested> tests) {
  std::string text = fmt::format("heading,label,measured,floor,{}\n", fmt::join(enum_names<LeftOut>, ","));
  for (const auto& [measurement, estimates] : tests) {
    text += fmt::format(R"("{}","{}",{:.6g},{:.6g})", measurement->heading, measurement->label,
                        measurement->measured.value, measurement->job.floor.value);
    for (const Seconds time : estimates.values)
      text += time.value > 0 ? fmt::format(",{:.6g}", time.value) : ",";
    text += '\n';
  }
  return text;
}

}  // namespace tierline::refit
