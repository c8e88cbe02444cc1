#pragma once

#include "tierline/diagnose/diagnosis.hpp"
#include "tierline/machine/machine.hpp"
#include "tierline/profile/logs.hpp"

/// Of what measures or watches the hardware itself.
namespace tierline {

const CollectiveRow& fastest_row(const CollectiveLog& log);
/// The outermost that the ranks cross.
Resource link_of(const CollectiveLog& log, const Machine& machine);
Diagnosis diagnose(const CollectiveLog& log, const std::optional<Machine>& machine);

/// The link or memory that a test loads, one way at a time. Nothing for the others.
std::optional<Resource> resource_of(const CopyTest& test, const Machine& machine);
/// The most bytes that crossed it in a second. A local copy reads and writes each.
ByteRate best_rate(const CopyTest& test);
Diagnosis diagnose(const CopyLog& log, const std::optional<Machine>& machine);

Diagnosis diagnose(const DeviceQuery& query);
Diagnosis diagnose(const MonitorLog& log);

}  // namespace tierline
