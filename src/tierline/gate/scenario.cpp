#include "tierline/gate/scenario.hpp"

#include <set>

#include <fmt/core.h>

#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/toml.hpp"

namespace tierline {
namespace {

constexpr Count scenario_version = 1;
constexpr std::size_t most_entries = 10'000;

/// As it would be typed after a flag.
std::string typed_text(const TomlField& field) {
  if (field.is_text()) return field.text();
  if (field.is_boolean()) return field.boolean() ? "on" : "off";
  return field.is_integer() ? std::to_string(field.integer()) : fmt::format("{}", field.number(0, 1e18));
}

double budget_in(const TomlField& field, Indicator indicator) {
  if (unit_of(indicator) == IndicatorUnit::flag) return field.boolean() ? 1 : 0;
  const std::string text = typed_text(field);
  return within(field.place(), [&] {
    switch (unit_of(indicator)) {
      case IndicatorUnit::seconds:
        return text == "0" ? 0 : static_cast<double>(parse_picoseconds(text)) / 1e12;
      case IndicatorUnit::bytes_per_second: return parse_byte_rate(text).value;
      case IndicatorUnit::bytes: return as_traffic(parse_size(text)).value;
      case IndicatorUnit::ratio: return parse_fraction(text);
      default: return static_cast<double>(parse_count(text, 0, max_count));
    }
  });
}

double tolerance_in(const TomlField& field, Indicator /*indicator*/) {
  const std::string text = typed_text(field);
  return within(field.place(), [&] { return parse_fraction(text); });
}

/// `latency` stands for the times that are not named.
Thresholds with_thresholds(Thresholds thresholds, const std::optional<TomlField>& table,
                           double (*read)(const TomlField&, Indicator)) {
  if (!table) return thresholds;
  std::vector<std::string_view> keys(enum_names<Indicator>.begin(), enum_names<Indicator>.end());
  if (read == tolerance_in) keys.emplace_back("latency");
  table->allow_only(keys);
  for (const Indicator indicator : every<Indicator>) {
    auto field = table->find(name_of(indicator));
    if (!field && (indicator <= Indicator::kernel_time || indicator == Indicator::bandwidth))
      field = table->find("latency");
    if (field) thresholds[indicator] = read(*field, indicator);
  }
  return thresholds;
}

std::vector<TomlField> one_or_more(const TomlField& field) {
  std::vector<TomlField> all = field.is_list() ? field.list() : std::vector{field};
  refuse_if(all.empty(), field.place() + ": the list is empty", "give a value, or leave the key out");
  return all;
}

std::string flag_for(std::string_view key) { return key == "model" ? "MODEL" : "--" + std::string(key); }

/// "b{batch}.json"
std::string filled_in(std::string text, const FlagValues& flags, const std::string& place) {
  for (std::size_t open = text.find('{'); open != std::string::npos; open = text.find('{', open)) {
    const std::size_t close = text.find('}', open);
    const auto flag = flags.find(flag_for(text.substr(open + 1, close - open - 1)));
    if (close == std::string::npos || flag == flags.end())
      throw InputError(
          fmt::format("{}: {} names no key of this deployment in braces", place, in_quotes(text)),
          "write such as b{batch}.json, and set batch");
    text.replace(open, close - open + 1, flag->second);
    open += flag->second.size();
  }
  return text;
}

/// Each key with a list multiplies the entries, and adds its value to their names.
std::vector<ScenarioEntry> matrix_of(const TomlField& table, const ScenarioEntry& first,
                                     std::span<const std::string_view> flags) {
  std::vector<ScenarioEntry> entries{first};
  for (const std::string_view key : flags) {
    const auto field = table.find(key);
    if (!field) continue;
    const std::vector<TomlField> values = one_or_more(*field);
    refuse_if(entries.size() * values.size() > most_entries,
              field->place() + ": the matrix is over the limit of 10,000 deployments", "shorten its lists");
    for (const ScenarioEntry& entry : std::exchange(entries, {})) {
      for (const TomlField& value : values) {
        entries.push_back(entry);
        entries.back().flags[flag_for(key)] = typed_text(value);
        if (field->is_list()) entries.back().name += fmt::format(" {}={}", key, typed_text(value));
      }
    }
  }
  return entries;
}

}  // namespace

Scenario read_scenario(const std::filesystem::path& path, std::span<const std::string_view> flags) {
  const toml::table document = parse_toml(read_document(path));
  const TomlField root(document);
  root.require_version(scenario_version);
  root.allow_only(make_names("format_version", "baseline", "versions", "budget", "tolerance", "deployment"));
  const std::filesystem::path folder = path.parent_path();
  Scenario scenario;
  if (const auto baseline = root.find("baseline")) scenario.baseline = folder / baseline->text();
  if (const auto versions = root.find("versions")) {
    for (const std::string& name : versions->keys()) scenario.versions[name] = versions->at(name).text();
  }
  std::vector<std::string_view> keys{"name", "files", "budget", "tolerance"};
  keys.insert(keys.end(), flags.begin(), flags.end());
  std::set<std::string> names;
  for (const TomlField& table : one_or_more(root.at("deployment"))) {
    table.allow_only(keys);
    ScenarioEntry first{table.at("name").text(), table.place()};
    for (const TomlField& source : {root, table}) {
      first.budgets = with_thresholds(first.budgets, source.find("budget"), budget_in);
      first.tolerances = with_thresholds(first.tolerances, source.find("tolerance"), tolerance_in);
    }
    const auto files = table.find("files");
    for (ScenarioEntry& entry : matrix_of(table, first, flags)) {
      for (const TomlField& file : files ? one_or_more(*files) : std::vector<TomlField>{})
        entry.files.push_back(folder / filled_in(file.text(), entry.flags, file.place()));
      refuse_if(!names.insert(entry.name).second,
                fmt::format("{}: two deployments are named {}", table.place(), in_quotes(entry.name)),
                "give each its own name, and each value once");
      refuse_if(names.size() > most_entries,
                table.place() + ": the scenario is over the limit of 10,000 deployments", "split it");
      scenario.entries.push_back(std::move(entry));
    }
  }
  return scenario;
}

}  // namespace tierline
