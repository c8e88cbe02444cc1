#include "tierline/reconcile/identity.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/diagnose/device_match.hpp"
#include "tierline/lower/lower.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"
#include "tierline/profile/table_reader.hpp"
#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

std::vector<std::string> name_parts(std::string_view name) {
  std::string text = lower_case(name);
  std::ranges::replace_if(text, [](char letter) { return mentions("-_/()", {&letter, 1}); }, ' ');
  const std::vector<std::string_view> words = words_of(text);
  return {words.begin(), words.end()};
}

/// For a driver's name that the catalogue lacks. It must have the words of the product's id, and none that
/// marks a sibling.
bool could_name(std::string_view driver_name, const Machine& machine) {
  if (std::ranges::count(catalogue(), machine.product, &Machine::id) == 0 || is_cpu(machine)) return true;
  const std::vector<std::string> own = name_parts(machine.product);
  const std::vector<std::string> found = name_parts(driver_name);
  const auto is_missing = [&](const std::string& part) {
    return std::ranges::count(found, part) == 0 && part != "sxm" && !part.ends_with("gb");
  };
  const auto marks_sibling = [&](const std::string& part) {
    return mentions(" laptop mobile ti super max pro ultra xt xtx gre d pcie nvl ", " " + part + " ") &&
           std::ranges::count(own, part) == 0;
  };
  return std::ranges::none_of(own, is_missing) && std::ranges::none_of(found, marks_sibling);
}

Plan whole_model_plan(const Deployment& deployment) { return {.numerics = plan_for(deployment).numerics}; }

bool is_near(double found, double wanted, double tolerance) {
  return std::abs(found - wanted) <= tolerance * wanted;
}

}  // namespace

void require_same_device(const DeviceHints& hints, std::optional<bool> on_cpu, const Machine& machine) {
  std::string found = hints.name.empty() ? "another kind of GPU" : hints.name;
  bool differs =
      !match_device(hints, machine).warning.empty() ||
      (!hints.name.empty() && find_by_driver_name(hints.name) == nullptr && !could_name(hints.name, machine));
  if (on_cpu == true) {
    found = "a CPU";
    differs = !is_cpu(machine);
  } else if (on_cpu && is_cpu(machine)) {
    differs = true;
  }
  refuse_if(differs, fmt::format("it was made on {}, but --device is {}", found, machine.name),
            "name the device that it was made on: `tierline devices` lists those built in, and `tierline "
            "probe` measures this one");
}

Count parameters_of(const Deployment& deployment) {
  return parameter_count(lower(deployment.model, whole_model_plan(deployment)));
}

Bytes whole_weights(const Deployment& deployment) {
  return weight_bytes(lower(deployment.model, whole_model_plan(deployment)));
}

bool has_parameters(const Deployment& deployment, Count parameters) {
  const Model& model = deployment.model;
  const Count own = parameters_of(deployment);
  for (const Count head :
       {Count{0}, model.tied_head ? checked_multiply(model.hidden, model.vocabulary) : 0}) {
    for (const Count prediction :
         {Count{0}, parameter_count(lower_prediction(model, whole_model_plan(deployment)))}) {
      if (is_near(static_cast<double>(parameters), static_cast<double>(own + head + prediction), 0.005))
        return true;
    }
  }
  return false;
}

std::optional<bool> is_named_so(const Deployment& deployment, const std::string& name) {
  const std::string key = column_key(last_part_of(name));
  if (key.empty()) return std::nullopt;
  if (key == column_key(last_part_of(deployment.model.name))) return true;
  for (const std::string_view preset : preset_names()) {
    if (!mentions(key, column_key(preset))) continue;
    const Model other = load_preset(preset);
    return other.hidden == deployment.model.hidden && layer_count(other) == layer_count(deployment.model) &&
           other.vocabulary == deployment.model.vocabulary;
  }
  // Names round sizes freely. Those with experts give two, and neither need be the whole.
  if (routed_experts(deployment.model) > 0) return std::nullopt;
  for (const std::string& part : name_parts(last_part_of(name))) {
    const auto size = printed_number(std::string_view(part).substr(0, part.size() - 1));
    if (!size || (!part.ends_with('b') && !part.ends_with('m'))) continue;
    if (!is_near(static_cast<double>(parameters_of(deployment)), *size * (part.ends_with('b') ? 1e9 : 1e6),
                 0.4))
      return false;
    break;
  }
  return std::nullopt;
}

void refuse_other_model(const std::string& found, const Deployment& deployment) {
  const Model& model = deployment.model;
  throw InputError(fmt::format("it is about {}, but MODEL is {}, with {} parameters in {} of width {}", found,
                               model.name, display(parameters_of(deployment)),
                               count_of(layer_count(model), "layer"), display(model.hidden)),
                   "name the model that was run");
}

}  // namespace tierline
