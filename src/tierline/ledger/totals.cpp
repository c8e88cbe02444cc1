#include "tierline/ledger/totals.hpp"

#include <algorithm>
#include <map>

namespace tierline {
namespace {

void add(Totals& totals, const TrafficRow& row) {
  totals.compulsory[row.boundary] += row.compulsory;
  totals.scheduled[row.boundary] += row.scheduled;
  if (row.direction == Direction::write) totals.written[row.boundary] += row.compulsory;
  if (!row.stalls) return;
  totals.stalled[row.boundary] += row.compulsory;
  if (row.direction == Direction::write) totals.stalled_written[row.boundary] += row.compulsory;
}

void add(Totals& totals, const WorkRow& row) {
  totals.matrix_by_precision[row.precision] += row.matrix;
  totals.matrix += row.matrix;
  totals.scheduled_matrix += row.scheduled_matrix;
  totals.vector += row.vector;
}

std::string_view group_name(Grouping grouping, const TrafficRow& row, const Program& program) {
  const Tensor& tensor = program.tensors[row.tensor];
  if (grouping == Grouping::op) return program.operators[row.op].name;
  if (grouping == Grouping::tensor) return tensor.name;
  if (tensor.role != Role::kv_cache) return name_of(tensor.role);
  return row.direction == Direction::read ? "kv_read" : "kv_write";
}

}  // namespace

Totals totals_of(const Ledger& ledger) {
  Totals totals{.peers = ledger.peers};
  for (const TrafficRow& row : ledger.traffic) add(totals, row);
  for (const WorkRow& row : ledger.work) add(totals, row);
  return totals;
}

Traffic traffic_of(const Ledger& ledger, const Program& program, Role role, Resource boundary) {
  Traffic total;
  for (const TrafficRow& row : ledger.traffic) {
    if (row.boundary == boundary && program.tensors[row.tensor].role == role) total += row.compulsory;
  }
  return total;
}

std::vector<Group> group_by(Grouping grouping, const Ledger& ledger, const Program& program) {
  std::vector<Group> groups;
  std::map<std::string_view, std::size_t> places;
  const auto totals_named = [&](std::string_view name) -> Totals& {
    const auto [place, is_new] = places.try_emplace(name, groups.size());
    if (is_new) groups.push_back({std::string(name), {.peers = ledger.peers}});
    return groups[place->second].totals;
  };
  for (const TrafficRow& row : ledger.traffic) add(totals_named(group_name(grouping, row, program)), row);
  if (grouping == Grouping::op) {
    for (const WorkRow& row : ledger.work) add(totals_named(program.operators[row.op].name), row);
  }
  return groups;
}

}  // namespace tierline
