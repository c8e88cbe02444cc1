#include "tierline/ledger/ledger.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <utility>

#include "tierline/ledger/reuse.hpp"
#include "tierline/ledger/work.hpp"

namespace tierline {
namespace {

constexpr std::size_t most_boundaries = std::ranges::count_if(every<Resource>, is_device_memory);

/// The boundaries of the device's memories, innermost first.
std::vector<Boundary> boundaries_of(const Machine& machine, bool is_eager) {
  constexpr Traffic any_size{std::numeric_limits<double>::infinity()};
  std::vector<Boundary> boundaries;
  boundaries.reserve(most_boundaries);
  Traffic known;
  bool behind_cache = false;
  for (const Resource resource : every<Resource>) {
    if (!is_device_memory(resource) || !machine.tiers[resource]) continue;
    // Every chip has some cache before main memory, even if its description leaves that out.
    const bool has_cache = behind_cache || resource == Resource::memory;
    // A spill is certain only if the tensor is made whole, and the caches are known to be smaller.
    const bool may_keep_all = has_cache && (!is_eager || known.value == 0);
    boundaries.push_back({resource, known, may_keep_all ? any_size : known});
    if (!is_shared_cache(machine, resource)) continue;
    behind_cache = true;
    known += as_traffic(capacity(machine, resource).value_or(Bytes{}));
  }
  return boundaries;
}

/// The bytes of an operand, by whether a cache could spare them the crossing.
struct Footprint {
  Traffic touched;
  Traffic handed_over;  ///< passes between two kernels of this step
  Traffic lasting;      ///< comes from before the step, or must outlive it
};

Footprint footprint_of(const Tensor& tensor, const Operand& operand, OperatorId op, const Step& step) {
  double rows = evaluate(operand.rows, step);
  // A gather of more rows than there are repeats some.
  if (tensor.rows.axis == Axis::fixed || operand.rows.factor > tensor.rows.factor)
    rows = std::min(rows, evaluate(tensor.rows, step));
  const Traffic touched = traffic_of(tensor, rows * experts_read(tensor, step));
  // A state is read before its own operator rewrites it.
  if (tensor.producer == op && operand.direction == Direction::read) return {touched, {}, touched};
  if (!tensor.producer) return {touched, {}, touched};
  if (tensor.lifetime == Lifetime::transient) return {touched, touched, {}};
  if (operand.direction == Direction::read) {
    const Traffic fresh = std::min(touched, traffic_of(tensor, evaluate(tensor.produced, step)));
    return {touched, fresh, touched - fresh};
  }
  Extent kept = operand.rows;
  kept.window = tensor.rows.window;
  return {touched, touched, traffic_of(tensor, evaluate(kept, step))};
}

/// What cannot be kept between two kernels is written out and read back.
Traffic compulsory_traffic(const Footprint& bytes, Direction direction, const Boundary& boundary) {
  const Traffic spilled = std::max(bytes.handed_over - boundary.could_keep, Traffic{});
  return direction == Direction::read ? bytes.lasting + spilled : std::max(bytes.lasting, spilled);
}

Traffic scheduled_traffic(const Tensor& tensor, const Operand& operand, Traffic touched,
                          const Crossings& crossings) {
  if (operand.side == Side::left) return traffic_of(tensor, crossings.left_rows);
  if (operand.side == Side::right) return traffic_of(tensor, crossings.right_rows);
  return operand.direction == Direction::write ? touched * crossings.writes : touched;
}

/// Writes the rows of one operator.
struct OperatorPricing {
  const Program& program;
  const Step& step;
  OperatorId id;
  const Operator& op;
  double repeats;
  Ledger& ledger;

  void add_row(TensorId tensor, Resource boundary, Direction direction, Traffic compulsory,
               Traffic scheduled) const {
    ledger.traffic.push_back({id, tensor, boundary, direction, compulsory * repeats, scheduled * repeats});
  }

  [[nodiscard]] Traffic size_of(const Operand& operand) const {
    return footprint_of(program.tensors[operand.tensor], operand, id, step).touched;
  }

  void add_memory_rows(std::span<const Boundary> boundaries) const {
    std::array<Crossings, most_boundaries> crossings;
    for (std::size_t i = 0; i < boundaries.size(); ++i)
      crossings[i] = scheduled_crossings(program, op, step, boundaries[i]);

    for (const Operand& operand : op.operands) {
      const Tensor& tensor = program.tensors[operand.tensor];
      const Footprint bytes = footprint_of(tensor, operand, id, step);
      for (std::size_t i = 0; i < boundaries.size(); ++i) {
        const Boundary& boundary = boundaries[i];
        // Fusion spares an operand every boundary but the last, between registers and arithmetic.
        const Route route = boundary.resource == Resource::registers ? Route::through_memory : operand.route;
        if (route == Route::in_kernel) break;
        Traffic compulsory = compulsory_traffic(bytes, operand.direction, boundary);
        Traffic scheduled = scheduled_traffic(tensor, operand, bytes.touched, crossings[i]);
        if (route == Route::shared) {
          compulsory = {};
          if (boundary.cache.value > 0) scheduled = scheduled - bytes.touched;
        }
        add_row(operand.tensor, boundary.resource, operand.direction, compulsory, scheduled);
      }
    }
  }

  /// A ring over n members sends (n - 1) / n of the buffer, and an all-reduce goes round twice. Each outer
  /// level works on the share that the level inside leaves to one rank.
  void add_collective_rows(const Collective& collective, const Machine& machine) const {
    const RankLayout layout = lay_out_ranks(machine, collective.ranks);
    ledger.ranks_on_link = std::max(ledger.ranks_on_link, layout.on_link);
    const Operand& result = op.operands.back();
    const double rounds = collective.kind == Collective::Kind::all_reduce ? 2 : 1;
    Traffic share = size_of(result);
    for (const auto& [link, members] :
         {std::pair{Resource::link, layout.on_link}, std::pair{Resource::host_link, layout.groups_in_host},
          std::pair{Resource::network, layout.hosts}}) {
      if (members == 1) continue;
      share = share / static_cast<double>(members);
      const Traffic sent = share * (rounds * static_cast<double>(members - 1));
      add_row(result.tensor, link, Direction::write, sent, sent);
    }
  }

  /// A device without a host link shares the host's memory, and copies nothing.
  void add_host_rows(const Machine& machine) const {
    if (!machine.tiers[Resource::host_link]) return;
    const Operand& operand = op.operands.front();
    const Direction direction = operand.direction == Direction::write ? Direction::read : Direction::write;
    const Traffic size = size_of(operand);
    for (const Resource boundary : {Resource::host_link, Resource::host}) {
      add_row(operand.tensor, boundary, direction, size, size);
    }
  }

  void add_work_row() const {
    const WorkRow once = work_of(program, op, step);
    ledger.work.push_back(
        {id, once.precision, once.matrix * repeats, once.scheduled_matrix * repeats, once.vector * repeats});
  }
};

}  // namespace

Ledger price(const Program& program, const Step& step, const Machine& machine) {
  const std::vector<Boundary> boundaries = boundaries_of(machine, program.is_eager);
  constexpr std::size_t usual_operands = 3;
  Ledger ledger;
  ledger.traffic.reserve(program.operators.size() * usual_operands * boundaries.size());
  ledger.work.reserve(program.operators.size());
  for (OperatorId id = 0; id < program.operators.size(); ++id) {
    const Operator& op = program.operators[id];
    // An operator with no rows to make, such as the head in the middle of a prompt, does not run.
    const Count repeats = evaluate(op.operands.back().rows, step) > 0 ? program.blocks[op.block].repeats : 0;
    const OperatorPricing pricing{program, step, id, op, static_cast<double>(repeats), ledger};
    pricing.add_memory_rows(boundaries);
    pricing.add_work_row();
    if (const auto* collective = std::get_if<Collective>(&op.operation))
      pricing.add_collective_rows(*collective, machine);
    if (std::holds_alternative<HostCopy>(op.operation)) pricing.add_host_rows(machine);
  }
  return ledger;
}

void accumulate(Ledger& sum, const Ledger& term, Weight weight) {
  if (sum.work.empty()) {
    sum = term;
    for (TrafficRow& row : sum.traffic) row.compulsory = row.scheduled = {};
    for (WorkRow& row : sum.work) row.matrix = row.scheduled_matrix = row.vector = {};
  }
  for (std::size_t i = 0; i < sum.traffic.size(); ++i) {
    sum.traffic[i].compulsory += term.traffic[i].compulsory * weight;
    sum.traffic[i].scheduled += term.traffic[i].scheduled * weight;
  }
  for (std::size_t i = 0; i < sum.work.size(); ++i) {
    sum.work[i].matrix += term.work[i].matrix * weight;
    sum.work[i].scheduled_matrix += term.work[i].scheduled_matrix * weight;
    sum.work[i].vector += term.work[i].vector * weight;
  }
}

}  // namespace tierline
