#pragma once

#include "tierline/ledger/ledger.hpp"

namespace tierline {

/// The arithmetic of one execution of `op`.
WorkRow work_of(const Program& program, const Operator& op, const Step& step);

}  // namespace tierline
