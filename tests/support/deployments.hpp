#pragma once

#include <string_view>

#include "support/support.hpp"
#include "tierline/study/evaluation.hpp"

namespace tierline::test {

const Machine& device(std::string_view id);

Deployment deploy(std::string_view preset, std::string_view device_id, Workload workload = {},
                  Count ranks = 1);

/// Any model of the supported kinds on any device of the catalogue, under any plan.
Deployment random_deployment(Random& random);

/// The same, with any split, engine, offload, draft and headroom that go together.
Deployment random_placement(Random& random);

/// The compulsory bytes of tensors with `role`, on the busiest device.
double role_traffic(const Evaluation& evaluation, PhaseKind phase, Role role, Resource boundary);

Program program_of(const Deployment& deployment);

/// For operators on their own.
Numerics numerics_on(const Machine& machine, std::string_view weights = "bf16", std::string_view kv = "bf16");

}  // namespace tierline::test
