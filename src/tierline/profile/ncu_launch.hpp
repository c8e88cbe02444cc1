#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tierline/profile/kernel_profile.hpp"

namespace tierline {

/// The factor from one of Nsight Compute's units, which are decimal, to its base unit. Nothing if it is none.
std::optional<double> ncu_unit_factor(std::string_view unit);

/// What Nsight Compute says of one launch, by a metric's name or by its label in a section.
class NcuLaunch {
 public:
  /// In a summary, values are means over `invocations`.
  explicit NcuLaunch(std::string_view name, Count invocations = 1)
      : m_name(name), m_invocations(invocations) {}

  /// A failed launch has "nan" for a value, which stays unknown. Throws InputError for an unknown unit.
  void add_metric(std::string_view name, std::string_view unit, std::string_view value, DeviceHints& device);
  /// Some figures are printed only in the paragraphs of advice.
  void add_advice(std::string_view text);
  /// Each as "(128, 1, 1)".
  void add_shape(std::string_view grid, std::string_view block);

  [[nodiscard]] KernelStats finish() const;

 private:
  std::string m_name;
  Count m_invocations;
  std::map<std::string, double, std::less<>> m_values;  ///< by the metric's name, in base units
};

}  // namespace tierline
