#include "tierline/estimate/calibration_file.hpp"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>

#include "tierline/core/vectors.hpp"
#include "tierline/io/embedded.hpp"
#include "tierline/io/sha256.hpp"
#include "tierline/io/toml.hpp"

namespace tierline {
namespace {

constexpr Count calibration_format_version = 1;
constexpr double least_factor = 1e-6;
constexpr double most_factor = 1e6;

template <class Enum>
Enum read_name(const TomlField& field, std::string_view kind) {
  const std::string text = field.text();
  return within(field.place(), [&] { return parse_name<Enum>(text, kind); });
}

/// The name of a value or of a group, as the scopes spell it.
template <class Enum>
std::string read_name_or_group(const std::optional<TomlField>& field, std::string_view kind) {
  if (!field) return "";
  std::vector<std::string_view> names(enum_names<Enum>.begin(), enum_names<Enum>.end());
  for (const Enum value : every<Enum>) add_once(names, group_of(value));
  const std::string text = field->text();
  return std::string(names[within(field->place(), [&] { return require_name(text, names, kind); })]);
}

Version read_version(const std::optional<TomlField>& field) {
  if (!field) return {};
  const std::string text = field->text();
  return within(field->place(), [&] { return parse_version(text); });
}

Scope read_scope(const TomlField& table) {
  const auto device = table.find("device");
  const auto whole_model = table.find("whole_model");
  Scope scope{.device = device ? device->text() : "",
              .engine = read_name_or_group<EngineKind>(table.find("engine"), "engine"),
              .since = read_version(table.find("since")),
              .before = read_version(table.find("before")),
              .part = read_name_or_group<Part>(table.find("work"), "kind of work"),
              .variant = read_name_or_group<Variant>(table.find("variant"), "variant"),
              .whole_model = whole_model && whole_model->boolean()};
  refuse_if(scope.engine.empty() && !(scope.since.empty() && scope.before.empty()),
            table.place() + ": releases are given, but no engine", "add one, such as engine = \"vllm\"");
  return scope;
}

template <class Enum>
std::vector<std::pair<Enum, double>> read_numbers(const std::optional<TomlField>& table, double least) {
  std::vector<std::pair<Enum, double>> numbers;
  if (!table) return numbers;
  table->allow_only(enum_names<Enum>);
  for (const Enum key : every<Enum>) {
    if (const auto field = table->find(name_of(key)))
      numbers.emplace_back(key, field->number(least, most_factor));
  }
  return numbers;
}

EnumMap<Doubt, double> read_widening(const std::optional<TomlField>& table) {
  EnumMap<Doubt, double> widening;
  for (const auto& [doubt, factor] : read_numbers<Doubt>(table, 1)) widening[doubt] = factor;
  return widening;
}

/// The formulas divide by these, so they cannot be turned off.
bool is_divisor(Constant constant) {
  using enum Constant;
  return constant == slowdown || constant == bandwidth || constant == compute || constant == cache_speed;
}

Adjustment read_adjustment(const TomlField& table) {
  table.allow_only(make_names("device", "engine", "since", "before", "work", "variant", "whole_model",
                              "values", "factors", "source", "rows"));
  const auto rows = table.find("rows");
  Adjustment adjustment{.scope = read_scope(table),
                        .values = read_numbers<Constant>(table.find("values"), 0),
                        .factors = read_numbers<Constant>(table.find("factors"), least_factor),
                        .source = table.at("source").text(),
                        .rows = rows ? rows->integer() : 0};
  for (const auto& [constant, value] : adjustment.values) {
    if (value < least_factor && (value > 0 || is_divisor(constant)))
      throw InputError(table.at("values").at(name_of(constant)).place() + " is zero, or nearly",
                       fmt::format("give it a value of {} or more", least_factor));
  }
  return adjustment;
}

Evidence read_evidence(const TomlField& table) {
  table.allow_only(make_names("subject", "rows", "low", "high", "widening", "covered"));
  Evidence evidence{.subject = read_name<Subject>(table.at("subject"), "subject"),
                    .rows = table.at("rows").integer(),
                    .low = table.at("low").number(least_factor, 1),
                    .high = table.at("high").number(1, most_factor),
                    .widening = read_widening(table.find("widening"))};
  for (const TomlField& scope : table.at("covered").list()) {
    scope.allow_only(make_names("device", "engine", "since", "before", "work", "variant"));
    evidence.covered.push_back(read_scope(scope));
  }
  return evidence;
}

Era read_era(const TomlField& table) {
  table.allow_only(make_names("engine", "since", "source"));
  return {read_name<EngineKind>(table.at("engine"), "engine"), read_version(table.at("since"))};
}

std::string toml_string(const std::string& text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(text), toml::format_flags::allow_unicode_strings);
  return out.str();
}

std::string braced(const std::vector<std::string>& members) {
  return fmt::format("{{ {} }}", fmt::join(members, ", "));
}

std::vector<std::string> scope_members(const Scope& scope) {
  std::vector<std::string> members;
  for (const auto& [key, text] :
       {std::pair("work", scope.part), std::pair("variant", scope.variant), std::pair("device", scope.device),
        std::pair("engine", scope.engine), std::pair("since", name_of(scope.since)),
        std::pair("before", name_of(scope.before))}) {
    if (!text.empty()) members.push_back(fmt::format("{} = {}", key, toml_string(text)));
  }
  if (scope.whole_model) members.emplace_back("whole_model = true");
  return members;
}

std::string number_member(std::string_view key, double value) {
  return fmt::format("{} = {:.4g}", key, value);
}

std::string adjustment_line(const Adjustment& adjustment) {
  std::vector<std::string> members = scope_members(adjustment.scope);
  for (const auto& [key, numbers] :
       {std::pair("values", adjustment.values), std::pair("factors", adjustment.factors)}) {
    std::vector<std::string> each;
    for (const auto& [constant, number] : numbers) each.push_back(number_member(name_of(constant), number));
    if (!each.empty()) members.push_back(fmt::format("{} = {}", key, braced(each)));
  }
  members.push_back(fmt::format("rows = {}, source = {}", adjustment.rows, toml_string(adjustment.source)));
  return fmt::format("  {},\n", braced(members));
}

std::string evidence_text(const Evidence& evidence) {
  std::string text =
      fmt::format("\n[[evidence]]\nsubject = \"{}\"\nrows = {}\n{}\n{}\n", name_of(evidence.subject),
                  evidence.rows, number_member("low", evidence.low), number_member("high", evidence.high));
  std::vector<std::string> widening;
  for (const Doubt doubt : every<Doubt>) {
    if (evidence.widening[doubt] > 0)
      widening.push_back(number_member(name_of(doubt), evidence.widening[doubt]));
  }
  if (!widening.empty()) text += fmt::format("widening = {}\n", braced(widening));
  text += "covered = [\n";
  for (const Scope& scope : evidence.covered) text += fmt::format("  {},\n", braced(scope_members(scope)));
  return text + "]\n";
}

Document built_in_file(std::string_view name) {
  return as_document(*std::ranges::find(embedded_calibration(), name, &EmbeddedFile::name));
}

}  // namespace

Calibration read_calibration(const Document& document) {
  const toml::table file = parse_toml(document);
  const TomlField root(file);
  root.require_version(calibration_format_version);
  root.allow_only(make_names("format_version", "base", "constants", "evidence", "era", "least_widening"));
  const auto base = root.find("base");
  Calibration calibration{.least_widening = read_widening(root.find("least_widening")),
                          .base = base ? base->text() : ""};
  const auto entries = [&](std::string_view key) {
    const auto list = root.find(key);
    return list ? list->list() : std::vector<TomlField>();
  };
  for (const TomlField& each : root.at("constants").list())
    calibration.adjustments.push_back(read_adjustment(each));
  for (const TomlField& each : entries("evidence")) calibration.evidence.push_back(read_evidence(each));
  for (const TomlField& each : entries("era")) calibration.eras.push_back(read_era(each));
  return calibration;
}

std::string calibration_text(const Calibration& calibration) {
  std::string text = fmt::format("format_version = {}\n", calibration_format_version);
  if (!calibration.base.empty()) text += fmt::format("base = {}\n", toml_string(calibration.base));
  text += "\nconstants = [\n";
  for (const Adjustment& adjustment : calibration.adjustments) text += adjustment_line(adjustment);
  text += "]\n";
  for (const Evidence& evidence : calibration.evidence) text += evidence_text(evidence);
  return text;
}

const Calibration& assumed_calibration() {
  static const Calibration assumed = read_calibration(built_in_file("assumed"));
  return assumed;
}

const Calibration& built_in_calibration() {
  static const Calibration both = layered(assumed_calibration(), read_calibration(built_in_file("fitted")));
  return both;
}

std::string built_in_calibration_id() {
  constexpr std::size_t digits = 12;
  return sha256(built_in_file("assumed").text + built_in_file("fitted").text).substr(0, digits);
}

std::vector<Scope> own_scopes(const Calibration& calibration) {
  std::vector<Scope> scopes;
  if (calibration.name.empty()) return scopes;
  for (const Adjustment& each :
       std::span(calibration.adjustments).subspan(built_in_calibration().adjustments.size()))
    scopes.push_back(each.scope);
  for (const Evidence& each :
       std::span(calibration.evidence).subspan(built_in_calibration().evidence.size())) {
    for (Scope scope : each.covered) {
      scope.whole_model = each.subject > Subject::collective;
      if (!scope.device.empty() && !scope.engine.empty()) scopes.push_back(scope);
    }
  }
  return scopes;
}

bool applies_to(const Calibration& calibration, const Platform& platform) {
  return std::ranges::any_of(own_scopes(calibration),
                             [&](const Scope& scope) { return holds_on(scope, platform); });
}

Calibration load_calibration(const std::filesystem::path& path) {
  const Document document = read_document(path);
  Calibration layer = read_calibration(document);
  layer.name = document.name;
  return layered(built_in_calibration(), layer);
}

}  // namespace tierline
