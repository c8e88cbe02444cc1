#pragma once

#include <optional>
#include <string>

#include "tierline/probe/probe.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

/// Where a probe's device file went.
struct SavedDevice {
  std::string path;
  bool is_local = false;
};

Report probe_report(const Probe& probe, const std::optional<SavedDevice>& saved);

}  // namespace tierline
