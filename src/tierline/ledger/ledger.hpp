#pragma once

#include <algorithm>
#include <vector>

#include "tierline/program/program.hpp"

namespace tierline {

/// What one operand moves across one boundary, over all repeats of its operator. Reads move towards the
/// arithmetic units and writes away from them, so what a device sends over a link is a write.
struct TrafficRow {
  OperatorId op = 0;
  TensorId tensor = 0;
  Resource boundary = Resource::memory;
  Direction direction = Direction::read;
  bool stalls = false;  ///< the device waits while it moves
  Traffic compulsory;   ///< no schedule of these kernels moves less
  Traffic scheduled;    ///< what the operator's schedule moves, if each kernel starts with cold caches
};

/// The arithmetic of one operator, over all its repeats.
struct WorkRow {
  OperatorId op = 0;
  Precision precision = Precision::bf16;  ///< of the matrix work
  Flops matrix;
  Flops scheduled_matrix;  ///< with the padding of tiles, and masked pairs that are computed anyway
  Flops vector;
};

/// The devices that a tier's rate is spread over, this one included.
struct Peers {
  Count on_link = 1;
  Count on_host = 1;
};

inline Peers widest(Peers a, Peers b) {
  return {std::max(a.on_link, b.on_link), std::max(a.on_host, b.on_host)};
}

/// Bytes and arithmetic of a step on one device; no times. Which rows there are depends on the program and
/// the machine, never on the step.
struct Ledger {
  std::vector<TrafficRow> traffic;
  std::vector<WorkRow> work;
  Peers peers;
};

Ledger price(const Program& program, const Step& step, const Machine& machine);

/// What an operand holds of its tensor, whether or not it has to move.
inline Traffic touched_bytes(const Tensor& tensor, const Operand& operand, const Step& step) {
  double rows = evaluate(operand.rows, step);
  // A gather of more rows than there are repeats some.
  if (tensor.rows.axis == Axis::fixed || operand.rows.axis == Axis::routed)
    rows = std::min(rows, evaluate(tensor.rows, step));
  return traffic_of(tensor, rows * experts_read(tensor, step));
}

/// The whole buffer of a transfer: its larger operand. A routed collective has a row for each pooled token.
Traffic buffer_of(const Program& program, const Operator& op, const Step& step);

bool runs_on_host(const Operator& op, const Step& step);

/// Multiplies and then divides, so that the mean of equal whole numbers stays whole.
struct Weight {
  double times = 1;
  double over = 1;

  template <class Unit>
  friend Quantity<Unit> operator*(Quantity<Unit> quantity, Weight weight) {
    return quantity * weight.times / weight.over;
  }
};

/// Adds `weight` times `term`, a ledger of the same program and machine, to `sum`, which may be empty.
void accumulate(Ledger& sum, const Ledger& term, Weight weight);

/// The ledger of two joined programs, the first of which is `program`.
Ledger joined(Ledger first, const Ledger& second, const Program& program);

}  // namespace tierline
