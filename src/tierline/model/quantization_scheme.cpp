// Applies a checkpoint's targets and exclusions to each matrix of its model.
#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <tuple>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/module_names.hpp"
#include "tierline/model/quantization.hpp"
#include "tierline/model/quantization_options.hpp"

namespace tierline {
namespace {

bool mentions_any(std::string_view entry, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return entry.find(word) != std::string_view::npos; });
}

bool names_vision(std::string_view entry) {
  return mentions_any(entry, {"visual", "vision", "multi_modal", "mm_projector", "merger", "audio"});
}

/// Whether an entry is about something that is never counted as quantized, or that the model does not have.
bool is_harmless_entry(std::string_view entry) {
  if (names_vision(entry) || mentions_any(entry, {"norm", "ln_", "embed", "conv1d", "bias", "A_log", "rotary",
                                                  "sinks", "router", "mtp", "eh_proj", "shared_head",
                                                  "weights_proj", "indexers_proj", "output_layer"})) {
    return true;
  }
  entry = entry.substr(0, entry.find_last_not_of("$*.\\") + 1);
  return entry.ends_with("gate") || entry.ends_with(".D");
}

/// "\"a\", \"b\" and 3 more", for the entries that matched nothing and may matter.
std::optional<std::string> stray_entries(const ModuleList& list) {
  std::vector<std::string> strays = list.unmatched();
  std::erase_if(strays, is_harmless_entry);
  if (strays.empty()) return std::nullopt;
  const std::size_t shown = std::min<std::size_t>(strays.size(), 3);
  std::vector<std::string> items(shown);
  for (std::size_t i = 0; i < shown; ++i) items[i] = in_quotes(strays[i]);
  if (strays.size() > shown) items.push_back(fmt::format("{} more", strays.size() - shown));
  return list_of(items, "and");
}

/// Finds the rule for each module.
class RuleFinder {
 public:
  explicit RuleFinder(const Quantization& quantization)
      : m_ranked(rank_targets(quantization)),
        m_targets(target_names(m_ranked), quantization.matching),
        m_exclusions(quantization.exclusions, quantization.matching) {
    for (const QuantizationRule& rule : quantization.rules) {
      if (rule.targets.empty()) m_default = &rule;
    }
  }

  /// Experts must agree, since a layer's experts have one format. Unless they are picked by number, the first
  /// and the last stand for all.
  const QuantizationRule* find(const NamedModule& module) {
    const QuantizationRule* first = find_one(module, 0);
    const bool each = m_targets.numbers_experts() || m_exclusions.numbers_experts();
    if (each && module.experts > limits::layers) throw_uncounted("too many experts to pick by number");
    for (Count expert = each ? 1 : std::max<Count>(module.experts - 1, 1); expert < module.experts;
         ++expert) {
      if (find_one(module, expert) == first) continue;
      throw_uncounted(fmt::format("experts of layer {} in different formats", module.layer));
    }
    return first;
  }

  [[nodiscard]] const ModuleList& targets() const { return m_targets; }
  [[nodiscard]] const ModuleList& exclusions() const { return m_exclusions; }

 private:
  using Target = std::pair<std::string, const QuantizationRule*>;

  /// compressed-tensors prefers a name to a pattern, and a pattern to a class.
  static std::vector<Target> rank_targets(const Quantization& quantization) {
    std::vector<Target> ranked;
    for (const QuantizationRule& rule : quantization.rules) {
      for (const std::string& target : rule.targets) ranked.emplace_back(target, &rule);
    }
    std::ranges::sort(ranked, {}, [](const Target& target) {
      const std::string_view name = target.first;
      return std::tuple(name == "Linear" || name == "Embedding", name.starts_with("re:"), name);
    });
    return ranked;
  }

  static std::vector<std::string> target_names(const std::vector<Target>& ranked) {
    std::vector<std::string> names(ranked.size());
    std::ranges::transform(ranked, names.begin(), &Target::first);
    return names;
  }

  const QuantizationRule* find_one(const NamedModule& module, Count expert) {
    std::size_t target = m_ranked.size();
    bool excluded = false;
    for (std::string name : module.names) {
      if (module.experts > 0) name.replace(name.find('#'), 1, std::to_string(expert));
      if (!m_exclusions.empty() && m_exclusions.find(name, module.type)) excluded = true;
      if (!m_targets.empty()) target = std::min(target, m_targets.find(name, module.type).value_or(target));
    }
    if (excluded || module.type.empty()) return nullptr;
    if (target < m_ranked.size()) return m_ranked[target].second;
    return module.type == "Embedding" ? nullptr : m_default;
  }

  std::vector<Target> m_ranked;
  ModuleList m_targets;
  ModuleList m_exclusions;
  const QuantizationRule* m_default = nullptr;
};

/// The modules that make up one weight.
struct ResolvedWeight {
  const QuantizationRule* rule = nullptr;
  Count modules = 0;
  Count tensors = 0;  ///< that start here: none for the K of a joined QKV
};

struct ResolvedWeights {
  std::vector<QuantizationRule> rules;
  std::vector<std::array<ResolvedWeight, static_cast<std::size_t>(WeightKind::state_out) + 1>> layers;
};

std::optional<Encoding> encode_resolved(const ResolvedWeights& weights, const WeightSite& site) {
  if (site.layer >= std::ssize(weights.layers)) return std::nullopt;
  const ResolvedWeight& weight = weights.layers[site.layer].at(static_cast<std::size_t>(site.kind));
  if (weight.rule == nullptr) return std::nullopt;
  Encoding encoding = weight.rule->encoding;
  Format& format = encoding.format;
  format.tensor_bytes *= weight.tensors;
  format.column_bytes *= weight.tensors;
  if (site.columns % format.block_elements != 0) {
    // A short last group has a whole scale, but its weights are not padded.
    const Count bits = weight.rule->weight_bits;
    format.row_bits +=
        ceil_div(site.columns, format.block_elements) * (format.block_bits - (format.block_elements * bits));
    format.block_elements = 1;
    format.block_bits = bits;
  }
  return encoding;
}

/// Whether a module that the lists leave in is quantized. Adds to `doubts` what the settings cannot tell.
bool is_covered(const NamedModule& module, const QuantizationRule& rule, const Quantization& quantization,
                const Model& model, std::set<std::string>& doubts) {
  const Format& format = rule.encoding.format;
  if (format.tile_bytes > 0 && module.part_rows % format.tile_side != 0) {
    doubts.insert(
        "Block scales of joined matrices are counted part by part, which may be off by a row of blocks.");
  }
  const bool is_head = module.kind == WeightKind::head;
  Inclusion inclusion = Inclusion::yes;
  if (is_head) inclusion = quantization.head;
  if (module.kind == WeightKind::router) inclusion = quantization.routers;
  if (model.tied_head && (is_head || module.kind == WeightKind::embedding)) {
    if (inclusion == Inclusion::yes) throw_uncounted("a tied table that is quantized");
    return false;
  }
  // Lists seldom mention prediction layers, which most quantizers drop.
  if (inclusion == Inclusion::unsure && module.layer < layer_count(model)) {
    doubts.insert(fmt::format(
        "The quantization settings do not exclude the {}; {} counted as not quantized, as is usual.",
        is_head ? "output head" : "routers", is_head ? "it is" : "they are"));
  }
  return inclusion == Inclusion::yes;
}

/// AutoAWQ excludes by substring and transformers by whole components, and either may have written the list.
void doubt_awq_substrings(const NamedModule& module, const Quantization& quantization,
                          std::set<std::string>& doubts) {
  const std::string& name = module.names.front();
  for (const std::string& entry : quantization.exclusions) {
    if (entry.empty() || name.find(entry) == std::string::npos) continue;
    doubts.insert(
        fmt::format("The exclusion {} is read as whole components of a name; AutoAWQ would also leave out "
                    "matrices whose names only contain it.",
                    in_quotes(entry)));
  }
}

void doubt_lists(const RuleFinder& finder, const Quantization& quantization, const Model& model,
                 std::set<std::string>& doubts) {
  if (const auto strays = stray_entries(finder.targets())) throw_uncounted("unknown targets " + *strays);
  if (const auto strays = stray_entries(finder.exclusions())) {
    doubts.insert(fmt::format(
        "No matrix matches {} in the checkpoint's exclusions, so weights may be larger than counted.",
        *strays));
  }
  if (model.vision_parameters > 0 && quantization.vision != Inclusion::no && !quantization.rules.empty() &&
      std::ranges::none_of(quantization.exclusions, names_vision)) {
    doubts.insert(
        "The quantization settings do not exclude the vision tower, so it may be smaller than its config "
        "implies.");
  }
}

}  // namespace

WeightScheme resolve_quantization(const Quantization& quantization, const QuantizedModel& subject,
                                  std::vector<std::string>& warnings) {
  const Model& model = *subject.model;
  const auto weights = std::make_shared<ResolvedWeights>();
  weights->rules = quantization.rules;
  weights->layers.resize(layer_count(model) + (model.prediction ? model.prediction->count : 0));

  RuleFinder finder(quantization);
  std::set<std::string> doubts(quantization.warnings.begin(), quantization.warnings.end());
  bool any_matrix = false;
  for (const NamedModule& module : named_modules(model, subject.decoder_type)) {
    const QuantizationRule* found = finder.find(module);
    const QuantizationRule* rule = nullptr;
    if (found != nullptr && is_covered(module, *found, quantization, model, doubts)) {
      rule = &weights->rules[found - quantization.rules.data()];
      any_matrix = any_matrix || is_layer_matrix(module.kind);
      if (quantization.name == "awq") doubt_awq_substrings(module, quantization, doubts);
    }
    ResolvedWeight& weight = weights->layers.at(module.layer).at(static_cast<std::size_t>(module.kind));
    if (weight.modules++ > 0 && weight.rule != rule) {
      throw_uncounted(fmt::format("{} in another format than its twin", in_quotes(module.names.front())));
    }
    weight.rule = rule;
    weight.tensors += module.continues ? 0 : 1;
  }
  doubt_lists(finder, quantization, model, doubts);
  if (!any_matrix && !quantization.rules.empty()) throw_uncounted("lists that leave no layer quantized");

  warnings.insert(warnings.end(), doubts.begin(), doubts.end());
  return {
      .name = quantization.name,
      .encode = [weights](const Model&, const WeightSite& site) { return encode_resolved(*weights, site); },
      .kv = quantization.kv};
}

}  // namespace tierline
