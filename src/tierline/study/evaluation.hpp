#pragma once

#include <cstdint>
#include <optional>

#include "tierline/ledger/phase.hpp"
#include "tierline/study/capacity.hpp"

namespace tierline {

enum class PhaseKind : std::uint8_t {
  prefill,  ///< all the batch's prompts, which yields the first token
  decode,   ///< the mean of the remaining steps
  request,  ///< both together
};
constexpr auto names_of(PhaseKind /*tag*/) { return make_names("prefill", "decode", "request"); }

/// A deployment, lowered and priced.
struct Evaluation {
  Workload workload;
  Plan plan;
  Program program;
  EnumMap<PhaseKind, Phase> phases;  ///< decode is empty unless has_phase()
  Capacity capacity;
};

Evaluation evaluate(const Deployment& deployment);

inline bool has_phase(const Workload& workload, PhaseKind phase) {
  return phase != PhaseKind::decode || workload.output > 1;
}

/// Ceilings, of prompt tokens in prefill and of generated tokens otherwise.
TokenRate ceiling_per_user(const Evaluation& evaluation, PhaseKind phase);
TokenRate ceiling_in_all(const Evaluation& evaluation, PhaseKind phase);

}  // namespace tierline
