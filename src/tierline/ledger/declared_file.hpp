#pragma once

#include "tierline/io/document.hpp"
#include "tierline/ledger/declared.hpp"

namespace tierline::declared {

// docs/audit.md has the formats.
Contract read_contract(const Document& document);
Workload read_workload(const Document& document);

}  // namespace tierline::declared
