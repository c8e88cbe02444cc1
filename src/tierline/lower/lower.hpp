#pragma once

#include "tierline/lower/plan.hpp"

namespace tierline {

/// The Program of one device, from token ids on the host to the next token ids on the host.
Program lower(const Model& model, const Plan& plan);

}  // namespace tierline
