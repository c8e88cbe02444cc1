#include "tierline/ledger/declared.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/sha256.hpp"

namespace tierline::declared {
namespace {

void require_field(const std::string& field, Count value, Count least, Count most = max_count) {
  within(field, [&] { return require_range(value, least, most); });
}

/// Control characters would let two different contracts share a canonical form.
void require_label(std::string_view field, std::string_view text) {
  if (trimmed(text).empty() || printable(text) != text) {
    throw InputError(fmt::format("{}: {} is not a usable name", field, in_quotes(text)),
                     "give one line of text that is not empty");
  }
}

/// Part of the file format (docs/audit.md): a change here would make every pinned workload stale.
std::string canonical_form(const Contract::Terms& terms) {
  std::string text = fmt::format(
      "tierline-contract-1\nscope={}\nexample={}\ncompute_flops_per_s={}\ncapacity_bytes={}\nheadroom_"
      "percent={}\n",
      terms.scope, terms.example.value_or(""), terms.compute_flops_per_s, terms.capacity.value,
      terms.headroom_percent);
  for (const Tier tier : every<Tier>) text += fmt::format("{}={}\n", name_of(tier), terms.bytes_per_s[tier]);
  return text;
}

std::string normalized_id(std::string_view text) {
  const std::string id = lower_case(trimmed(text));
  if (id.size() != 64 || id.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw InputError(fmt::format("contract_id: {} is not 64 hexadecimal digits", in_quotes(text)),
                     "remove it and audit again: the warning gives the id to paste");
  }
  return id;
}

}  // namespace

Contract::Contract(Terms terms) : m_terms(std::move(terms)) {
  require_label("scope", m_terms.scope);
  if (m_terms.example) require_label("example", *m_terms.example);
  require_field("compute_flops_per_s", m_terms.compute_flops_per_s, 1);
  require_field("capacity_bytes", m_terms.capacity.value, 1);
  require_field("headroom_percent", m_terms.headroom_percent, 0, 99);
  for (const Tier tier : every<Tier>) {
    require_field(fmt::format("tier {}: bytes_per_s", name_of(tier)), m_terms.bytes_per_s[tier], 1);
  }
  m_id = sha256(canonical_form(m_terms));
}

Workload::Workload(Terms terms) : m_terms(std::move(terms)) {
  require_label("scope", m_terms.scope);
  require_label("phase", m_terms.phase);
  if (m_terms.contract_id) m_terms.contract_id = normalized_id(*m_terms.contract_id);
  require_field("flops", m_terms.flops, 0);
  require_field("resident_bytes", m_terms.resident.value, 0);
  if (m_terms.latency_budget_us) require_field("latency_budget_us", *m_terms.latency_budget_us, 1);

  std::set<std::string> names;
  for (const Leg& leg : m_terms.legs) {
    require_label("leg name", leg.name);
    const std::string place = "leg " + in_quotes(leg.name);
    if (!names.insert(lower_case(trimmed(leg.name))).second) {
      throw InputError(place + ": the name is used twice",
                       "remove the duplicate, or give each leg its own name");
    }
    if (static_cast<std::size_t>(leg.tier) >= every<Tier>.size()) {
      throw InputError(place + ": unknown tier", "use sram, hbm, interconnect or host");
    }
    require_field(place + ": bytes", leg.bytes.value, 0);
    if (leg.bytes.value > max_count - m_bytes[leg.tier].value) {
      throw InputError(fmt::format("{}: overflow: the bytes of tier {} add up to more than 2^63 - 1", place,
                                   name_of(leg.tier)),
                       "check that each leg is in bytes for one token");
    }
    m_bytes[leg.tier] += leg.bytes;
  }
  if (m_terms.flops == 0 && std::ranges::max(m_bytes.values).value == 0) {
    throw InputError("the workload declares no work, so it has no floor", "give flops, or a leg with bytes");
  }
}

}  // namespace tierline::declared
