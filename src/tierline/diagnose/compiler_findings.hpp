#pragma once

#include "tierline/diagnose/diagnosis.hpp"
#include "tierline/profile/logs.hpp"

namespace tierline {

/// Spills and stack frames, the most spilled first.
Diagnosis diagnose(const CompilerLog& log);

}  // namespace tierline
