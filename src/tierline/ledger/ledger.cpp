#include "tierline/ledger/ledger.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <utility>

#include "tierline/ledger/links.hpp"
#include "tierline/ledger/reuse.hpp"
#include "tierline/ledger/totals.hpp"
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
  const Traffic touched = touched_bytes(tensor, operand, step);
  // A state is read before its own operator rewrites it.
  if (tensor.producer == op && operand.direction == Direction::read) return {touched, {}, touched};
  if (!tensor.producer || tensor.lifetime == Lifetime::model) return {touched, {}, touched};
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

void add(Ledger& ledger, const TrafficRow& row) { ledger.traffic.push_back(row); }
void add(Ledger& ledger, const WorkRow& row) { ledger.work.push_back(row); }

/// Writes the rows of one operator to a Ledger, or adds them to Totals.
template <class Book>
struct OperatorPricing {
  static constexpr bool has_schedules = std::is_same_v<Book, Ledger>;

  const Program& program;
  const Step& step;
  OperatorId id;
  const Operator& op;
  double repeats;
  bool on_host;
  Book& book;

  [[nodiscard]] double device_repeats() const { return on_host ? 0 : repeats; }

  void add_row(TensorId tensor, Resource boundary, Direction direction, Traffic bytes,
               bool stalls = false) const {
    add(book, TrafficRow{id, tensor, boundary, direction, stalls, bytes, has_schedules ? bytes : Traffic{}});
  }

  [[nodiscard]] Traffic size_of(const Operand& operand) const {
    return touched_bytes(program.tensors[operand.tensor], operand, step);
  }

  void add_operand_rows(const Operand& operand, std::span<const Boundary> boundaries,
                        std::span<const Crossings> crossings) const {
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
      // What comes from the host can go straight to the caches.
      if (boundary.resource == Resource::memory && route != Route::shared)
        compulsory = compulsory - (bytes.lasting * tensor.host_share);
      add(book, TrafficRow{id, operand.tensor, boundary.resource, operand.direction, false,
                           compulsory * device_repeats(),
                           has_schedules ? scheduled * device_repeats() : Traffic{}});
    }
  }

  void add_memory_rows(std::span<const Boundary> boundaries) const {
    std::array<Crossings, most_boundaries> crossings;
    for (std::size_t i = 0; has_schedules && i < boundaries.size(); ++i)
      crossings[i] = scheduled_crossings(program, op, step, boundaries[i]);

    for (const Operand& operand : op.operands) {
      if (operand.route != Route::in_kernel || boundaries.front().resource == Resource::registers)
        add_operand_rows(operand, boundaries, crossings);
    }
  }

  template <class Transfer>
  void add_link_rows(const Transfer& transfer, const Machine& machine) const {
    const Journey journey = journey_of(transfer, buffer_of(program, op, step), machine);
    book.peers.on_link = std::max(book.peers.on_link, journey.ranks_on_link);
    for (const auto& [resource, bytes] : journey.legs)
      add_row(op.operands.back().tensor, resource, Direction::write, bytes * repeats);
  }

  /// `host_passes` is how often the host's memory sees each byte.
  void add_copy_rows(TensorId tensor, Direction direction, Traffic bytes, double host_passes = 1,
                     bool stalls = false) const {
    add_row(tensor, Resource::host_link, direction, bytes, stalls);
    add_row(tensor, Resource::host, direction, bytes * host_passes, stalls);
  }

  void add_host_copy_rows() const {
    const Operand& operand = op.operands.front();
    add_copy_rows(operand.tensor, operand.direction == Direction::write ? Direction::read : Direction::write,
                  size_of(operand) * repeats);
  }

  /// What the host keeps is used there, or copied each time that the device uses it. Pageable memory is first
  /// read, and written to a pinned buffer.
  void add_offload_rows(const Operand& operand) const {
    const Tensor& tensor = program.tensors[operand.tensor];
    const Traffic bytes = footprint_of(tensor, operand, id, step).lasting * tensor.host_share;
    add_copy_rows(operand.tensor, operand.direction, bytes * device_repeats(), program.host.pinned ? 1 : 3,
                  !program.host.prefetched);
    if (op.processor != Processor::device)
      add_row(operand.tensor, Resource::host, operand.direction, bytes * (repeats - device_repeats()), true);
  }

  /// The stream enters a run of layers once, however many they are.
  void add_handover_rows(const Operand& operand) const {
    const Tensor& tensor = program.tensors[operand.tensor];
    const bool changes = runs_on_host(program.operators[tensor.producer.value_or(id)], step) != on_host;
    const double times = tensor.block == op.block ? repeats : std::min(repeats, 1.0);
    add_copy_rows(operand.tensor, op.processor == Processor::device ? Direction::read : Direction::write,
                  size_of(operand) * (changes ? times : 0), 1, true);
  }

  void add_work_row() const {
    const WorkRow once = work_of(program, op, step);
    const double times = device_repeats();
    add(book,
        WorkRow{id, once.precision, once.matrix * times, once.scheduled_matrix * times, once.vector * times});
  }

  void add_rows(std::span<const Boundary> boundaries, const Machine& machine) const {
    add_memory_rows(boundaries);
    add_work_row();
    for (const Operand& operand : op.operands) {
      if (program.tensors[operand.tensor].host_share > 0) add_offload_rows(operand);
      if (operand.may_change_processor) add_handover_rows(operand);
    }
    if (const auto* collective = std::get_if<Collective>(&op.operation)) add_link_rows(*collective, machine);
    const auto* copy = std::get_if<StageCopy>(&op.operation);
    if (copy != nullptr && op.operands.front().direction == Direction::read) add_link_rows(*copy, machine);
    if (std::holds_alternative<HostCopy>(op.operation) && !has_unified_memory(machine)) add_host_copy_rows();
  }
};

template <class Book>
void enter_operators(Book& book, const Program& program, const Step& step, const Machine& machine,
                     std::span<const Boundary> boundaries) {
  for (OperatorId id = 0; id < program.operators.size(); ++id) {
    const Operator& op = program.operators[id];
    // An operator with no rows to make, such as the head in the middle of a prompt, does not run.
    const Count repeats = evaluate(op.operands.back().rows, step) > 0 ? program.blocks[op.block].repeats : 0;
    OperatorPricing<Book>{program, step, id, op, static_cast<double>(repeats), runs_on_host(op, step), book}
        .add_rows(boundaries, machine);
  }
}

}  // namespace

bool runs_on_host(const Operator& op, const Step& step) {
  if (op.processor != Processor::host_if_few_tokens) return op.processor == Processor::host;
  const Extent& rows = op.operands.back().rows.axis == Axis::outputs ? per_output : per_token;
  return evaluate(rows, step) < least_tokens_for_device;
}

Traffic buffer_of(const Program& program, const Operator& op, const Step& step) {
  const auto* collective = std::get_if<Collective>(&op.operation);
  const auto size_of = [&](const Operand& operand) {
    const Tensor& tensor = program.tensors[operand.tensor];
    return collective != nullptr && collective->routed ? traffic_of(tensor, evaluate(per_pooled_token, step))
                                                       : touched_bytes(tensor, operand, step);
  };
  return std::max(size_of(op.operands.front()), size_of(op.operands.back()));
}

Ledger price(const Program& program, const Step& step, const Machine& machine) {
  const std::vector<Boundary> boundaries = boundaries_of(machine, program.is_eager);
  constexpr std::size_t usual_operands = 3;
  Ledger ledger{.peers = {.on_host = program.host.sharers}};
  ledger.traffic.reserve(program.operators.size() * usual_operands * boundaries.size());
  ledger.work.reserve(program.operators.size());
  enter_operators(ledger, program, step, machine, boundaries);
  return ledger;
}

Totals totals_for_floor(const Program& program, const Step& step, const Machine& machine) {
  std::vector<Boundary> boundaries = boundaries_of(machine, program.is_eager);
  std::erase_if(boundaries, [&](const Boundary& each) { return !bandwidth(machine, each.resource); });
  Totals totals{.peers = {.on_host = program.host.sharers}};
  enter_operators(totals, program, step, machine, boundaries);
  return totals;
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

Ledger joined(Ledger first, const Ledger& second, const Program& program) {
  const auto operators = static_cast<OperatorId>(program.operators.size());
  for (TrafficRow row : second.traffic) {
    row.op += operators;
    row.tensor += static_cast<TensorId>(program.tensors.size());
    first.traffic.push_back(row);
  }
  for (WorkRow row : second.work) {
    row.op += operators;
    first.work.push_back(row);
  }
  first.peers = widest(first.peers, second.peers);
  return first;
}

}  // namespace tierline
