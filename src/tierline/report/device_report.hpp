#pragma once

#include <span>

#include "tierline/machine/machine.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

Report catalogue_report(std::span<const Machine> machines);

/// The hierarchy of one device, its ridge points, and the source of every figure.
Report device_report(const Machine& machine);

}  // namespace tierline
