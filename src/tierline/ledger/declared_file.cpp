#include "tierline/ledger/declared_file.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/io/toml.hpp"

namespace tierline::declared {
namespace {

constexpr Count ledger_format_version = 1;

std::optional<std::string> optional_text(const TomlField& table, std::string_view key) {
  const auto field = table.find(key);
  return field ? std::optional(field->text()) : std::nullopt;
}

/// Catches the two files given the wrong way round, which would otherwise read as a list of unknown keys.
void refuse_if_swapped(const TomlField& root, std::string_view foreign_key, std::string_view actual) {
  if (!root.find(foreign_key)) return;
  throw InputError(fmt::format("{}: this key belongs in a {}", root.at(foreign_key).place(), actual),
                   "give the contract first, then the workloads");
}

EnumMap<Tier, Count> read_tiers(const TomlField& list) {
  constexpr const char* remedy =
      "declare the tiers sram, hbm, interconnect and host, once each and in that order";
  const auto& names = enum_names<Tier>;
  EnumMap<Tier, Count> rates;
  std::size_t count = 0;
  for (const TomlField& tier : list.list()) {
    tier.allow_only(make_names("name", "bytes_per_s"));
    const TomlField name = tier.at("name");
    const auto index = find_name(name.text(), names);
    if (index != count) {
      std::string_view problem = "is not a tier";
      if (index) problem = *index < count ? "is used twice" : "is out of order";
      throw InputError(fmt::format("{}: {} {}", name.place(), in_quotes(name.text()), problem), remedy);
    }
    rates.values[count++] = tier.at("bytes_per_s").integer(1);
  }
  if (count < names.size())
    throw InputError(fmt::format("{}: {} is missing", list.place(), names[count]), remedy);
  return rates;
}

Leg read_leg(const TomlField& leg) {
  leg.allow_only(make_names("name", "tier", "bytes"));
  const TomlField tier = leg.at("tier");
  const std::string tier_name = tier.text();
  return {.name = leg.at("name").text(),
          .tier = within(tier.place(), [&] { return parse_name<Tier>(tier_name, "tier"); }),
          .bytes = {leg.at("bytes").integer()}};
}

}  // namespace

Contract read_contract(const Document& document) {
  const toml::table table = parse_toml(document);
  const TomlField root(table);
  root.require_version(ledger_format_version);
  refuse_if_swapped(root, "resident_bytes", "workload");
  root.allow_only(make_names("format_version", "scope", "example", "compute_flops_per_s", "capacity_bytes",
                             "headroom_percent", "tier"));
  Contract::Terms terms{.scope = root.at("scope").text(),
                        .example = optional_text(root, "example"),
                        .compute_flops_per_s = root.at("compute_flops_per_s").integer(1),
                        .capacity = {root.at("capacity_bytes").integer(1)},
                        .headroom_percent = root.at("headroom_percent").integer(0, 99),
                        .bytes_per_s = read_tiers(root.at("tier"))};
  return within(document.name, [&] { return Contract(std::move(terms)); });
}

Workload read_workload(const Document& document) {
  const toml::table table = parse_toml(document);
  const TomlField root(table);
  root.require_version(ledger_format_version);
  refuse_if_swapped(root, "capacity_bytes", "contract");
  root.allow_only(make_names("format_version", "scope", "phase", "contract_id", "flops", "resident_bytes",
                             "latency_budget_us", "leg"));
  Workload::Terms terms{
      .scope = root.at("scope").text(),
      .phase = optional_text(root, "phase")
                   .value_or(printable(std::filesystem::path(document.name).stem().string())),
      .contract_id = optional_text(root, "contract_id"),
      .flops = root.at("flops").integer(),
      .resident = {root.at("resident_bytes").integer()}};
  if (const auto budget = root.find("latency_budget_us")) terms.latency_budget_us = budget->integer(1);
  if (const auto legs = root.find("leg")) {
    for (const TomlField& leg : legs->list()) terms.legs.push_back(read_leg(leg));
  }
  return within(document.name, [&] { return Workload(std::move(terms)); });
}

}  // namespace tierline::declared
