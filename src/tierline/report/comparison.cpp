#include "tierline/report/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/overloaded.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/json.hpp"
#include "tierline/report/fields.hpp"
#include "tierline/report/render.hpp"

namespace tierline {
namespace {

/// A field worth comparing. `kind` has the type that its numbers are shown in.
struct Tracked {
  std::string path;
  std::string label;
  Value kind;
};

std::vector<Tracked> tracked_results() {
  std::vector<Tracked> results;
  for (const std::string phase : {"prefill", "decode", "request"}) {
    results.push_back({phase + ".floor_s", phase + " floor", Seconds{}});
    results.push_back({phase + ".estimate_s", phase + " estimate", Seconds{}});
    results.push_back({phase + ".limit", phase + " limit", Blank{}});
    results.push_back({phase + ".ceiling_tokens_per_s", phase + " tokens/s in all", TokenRate{}});
    if (phase == "request") continue;
    results.push_back({phase + ".flops", phase + " matrix work", Flops{}});
    for (const char* resource : {"memory", "link", "network"}) {
      results.push_back({fmt::format("{}.bytes.{}", phase, resource),
                         fmt::format("{} {} traffic", phase, resource), Traffic{}});
    }
    results.push_back({phase + ".scheduled_bytes.memory", phase + " scheduled memory traffic", Traffic{}});
  }
  results.insert(results.end(), {{"capacity.fits", "fits", Blank{}},
                                 {"capacity.weight_bytes", "weights", Bytes{}},
                                 {"capacity.kv_bytes", "KV cache", Bytes{}},
                                 {"capacity.activation_bytes", "activations", Bytes{}},
                                 {"capacity.spare_bytes", "spare memory", Bytes{}}});
  return results;
}

const Json& at_path(const Json& root, std::string_view path) {
  static const Json absent;
  const Json* node = &root;
  for (const std::string_view key : split(path, '.')) {
    const auto member = node->find(std::string(key));
    if (member == node->end()) return absent;
    node = &*member;
  }
  return *node;
}

/// Every input of either result. The device's figures are two tables down.
std::vector<Tracked> tracked_inputs(const Report& report, const Json& saved) {
  constexpr std::string_view prefix = "inputs.";
  constexpr std::string_view figures = "inputs.device_figures.";
  std::vector<Tracked> inputs;
  std::set<std::string> seen{"inputs.device_name", "inputs.phase", "inputs.tier"};  // these change no result
  const auto track = [&](const std::string& path, const Value& kind) {
    if (path.starts_with(prefix) && seen.insert(path).second)
      inputs.push_back({path, path.substr(path.starts_with(figures) ? figures.size() : prefix.size()), kind});
  };
  for (const Field& field : fields_of(report)) track(field.path, field.value);
  for (const auto& section : at_path(saved, "inputs.device_figures").items()) {
    for (const auto& figure : section.value().items()) {
      track(fmt::format("{}{}.{}", figures, section.key(), figure.key()), Count{});
    }
  }
  return inputs;
}

Value value_of(const Json& json, const Value& kind) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get<std::string>();
  if (!json.is_number() || !std::isfinite(json.get<double>())) return Unknown{};
  const auto number = json.get<double>();
  return std::visit(Overloaded{
                        [&](Bytes) -> Value { return Bytes{exact_count(number)}; },
                        [&]<class Unit>(Quantity<Unit>) -> Value { return Quantity<Unit>{number}; },
                        [&](const auto&) -> Value { return exact_count(number); },
                    },
                    kind);
}

/// A file that went through another program may have lost its last digits.
bool is_same(const Json& a, const Json& b) {
  if (!a.is_number() || !b.is_number()) return a.is_primitive() && a == b;
  return std::abs(a.get<double>() - b.get<double>()) <= 1e-13 * std::abs(a.get<double>());
}

Value ratio_of(const Json& before, const Json& after) {
  if (!before.is_number() || !after.is_number() || before <= 0 || after < 0) return Blank{};
  return Factor{after.get<double>() / before.get<double>()};
}

void require_explain_result(const Json& saved) {
  const Json& version = at_path(saved, "schema_version");
  if (!version.is_number() || at_path(saved, "command") != "explain" ||
      !at_path(saved, "request.floor_s").is_number()) {
    throw InputError("this is not a result of explain",
                     "save one with: tierline explain ... --format json --out FILE");
  }
  if (version > schema_version) {
    throw InputError(fmt::format("schema_version {} is newer than {}, which this release reads",
                                 version.dump(), schema_version),
                     "upgrade tierline");
  }
}

Table change_table(const Report& report, const Json& before, const std::string& name) {
  require_explain_result(before);
  const Json after = Json::parse(render_json(report));
  Table table{.path = "against",
              .title = "Changes since " + name,
              .columns = {{"field", "what"}, {"before", "before"}, {"after", "now"}, {"ratio", "ratio"}}};
  for (const auto& fields : {tracked_inputs(report, before), tracked_results()}) {
    for (const auto& [path, label, kind] : fields) {
      const Json& old_value = at_path(before, path);
      const Json& new_value = at_path(after, path);
      if (is_same(old_value, new_value)) continue;
      table.rows.push_back({"",
                            {Label{path, label}, value_of(old_value, kind), value_of(new_value, kind),
                             ratio_of(old_value, new_value)}});
    }
  }
  if (table.rows.empty())
    table.rows.push_back({"", {"nothing", Blank{}, Blank{}, Blank{}}, Audience::people});
  return table;
}

}  // namespace

void add_comparison(Report& report, const Document& saved) {
  const Json before = parse_json_object(saved);
  const Table table = within(saved.name, [&] { return change_table(report, before, saved.name); });
  const auto first_table = std::ranges::find_if(
      report.sections, [](const auto& section) { return std::holds_alternative<Table>(section); });
  report.sections.emplace(first_table, table);
}

}  // namespace tierline
