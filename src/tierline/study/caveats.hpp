#pragma once

#include <string>
#include <vector>

#include "tierline/lower/single_operator.hpp"
#include "tierline/study/evaluation.hpp"

namespace tierline {

/// What a reader must know before relying on an answer, as sentences.
struct Caveats {
  std::vector<std::string> warnings;
  std::vector<std::string> assumptions;
  std::vector<std::string> left_out;
};

void add_new(Caveats& caveats, const Caveats& more);

Caveats caveats_for(const Deployment& deployment, const Evaluation& evaluation);

/// Those of them that hold however requests are batched.
Caveats standing_caveats(const Deployment& deployment, const Evaluation& evaluation);

Caveats caveats_for(const SingleOperator& op, const Numerics& numerics, const Totals& totals,
                    const Machine& machine, Overlap overlap);

/// What a floor for `totals` rests on and leaves out, and the doubtful figures of the device among that.
Caveats caveats_for(const Totals& totals, const Machine& machine);

/// Those that concern the model alone, and then its weights too. `context` is the longest sequence asked
/// about.
Caveats caveats_for(const Model& model, Count context);
Caveats caveats_for(const Model& model, const Storage& storage, const Program& program, Count context);

/// For an evaluation of `machine` at its achieved rates.
void note_achieved_rates(Caveats& caveats, const Machine& machine, const Evaluation& achieved);

}  // namespace tierline
