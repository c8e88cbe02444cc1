#pragma once

#include "tierline/gate/gate.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

Report check_report(std::span<const GatedDeployment> deployments, const std::string& title);

/// A suite for each deployment, and a case for each check.
std::string junit_of(std::span<const GatedDeployment> deployments);

/// In the text format of exposition, for the node exporter's textfile collector or a push gateway.
std::string prometheus_of(std::span<const GatedDeployment> deployments);

}  // namespace tierline
