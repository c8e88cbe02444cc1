#include "tierline/ledger/totals.hpp"

#include <algorithm>
#include <map>

namespace tierline {
namespace {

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

void accumulate(Totals& sum, const Totals& term, Weight weight) {
  for (const auto bytes : {&Totals::compulsory, &Totals::written, &Totals::stalled, &Totals::stalled_written,
                           &Totals::scheduled}) {
    for (const Resource resource : every<Resource>)
      (sum.*bytes)[resource] += (term.*bytes)[resource] * weight;
  }
  for (const Precision precision : every<Precision>)
    sum.matrix_by_precision[precision] += term.matrix_by_precision[precision] * weight;
  for (const auto work : {&Totals::matrix, &Totals::scheduled_matrix, &Totals::vector})
    sum.*work += term.*work * weight;
  sum.peers = widest(sum.peers, term.peers);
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
