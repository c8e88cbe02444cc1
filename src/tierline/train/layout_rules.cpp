#include "tierline/train/layout_rules.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/topology.hpp"

namespace tierline {
namespace {

/// A number of a layout that a flag sets.
struct Dial {
  std::string_view flag;
  Count TrainingLayout::* value;
};
constexpr Dial tensor_dial{"--tp", &TrainingLayout::tensor};
constexpr Dial context_dial{"--cp", &TrainingLayout::context};
constexpr Dial expert_dial{"--ep", &TrainingLayout::expert};
constexpr Dial pipeline_dial{"--pp", &TrainingLayout::pipeline};
constexpr Dial virtual_dial{"--virtual-stages", &TrainingLayout::virtual_stages};
constexpr Dial data_dial{"--dp", &TrainingLayout::data};
constexpr Dial batch_dial{"--micro-batch", &TrainingLayout::micro_batch};
constexpr Dial zero_dial{"--zero", &TrainingLayout::zero};

/// A layout, and the sizes that go with it.
struct Attempt {
  const Training* training;
  TrainingLayout layout;
  std::optional<Count> devices;  ///< of a search, which may raise the degrees
  Count sequence = training->sequence;
  Count global_batch = training->global_batch;
};

/// In the order in which they are checked, but that require_possible() reports `search` second.
enum class Rule : std::uint8_t {
  devices,
  heads,
  experts,
  context,
  sequence,
  interleaving,
  stages,
  batch,
  rounds,
  offload,
  stage_layers,
  search,
};
constexpr auto names_of(Rule /*tag*/) {
  return make_names("devices", "heads", "experts", "context", "sequence", "interleaving", "stages", "batch",
                    "rounds", "offload", "stage layers", "search");
}

Count sequence_parts(const TrainingLayout& layout) {
  return layout.context * (layout.sequence_parallel ? layout.tensor : 1);
}

bool splits_experts(const Model& model, const TrainingLayout& layout) {
  const Count ranks = layer_split(layout).tensor;
  return routed_experts(model) % layout.expert == 0 && ranks % layout.tensor == 0 &&
         stage_ranks(layout) % ranks == 0 && is_splittable(model, layer_split(layout));
}

bool holds(Rule rule, const Attempt& attempt) {
  const TrainingLayout& layout = attempt.layout;
  const Training& training = *attempt.training;
  const Model& model = training.model;
  const Count at_once = layout.data * layout.micro_batch;
  const Count chunks = layout.pipeline * layout.virtual_stages;
  const WideCount devices = WideCount{stage_ranks(layout)} * layout.pipeline;
  const std::vector<Count>& counts = layout.stage_layers;
  switch (rule) {
    case Rule::devices: return devices <= limits::devices;
    case Rule::heads: {
      // Experts that are dealt out whole need not divide.
      const bool deals_experts = layout.expert > 1 && routed_experts(model) >= layout.tensor;
      return is_splittable(model, {.tensor = layout.tensor, .expert = deals_experts ? layout.tensor : 1});
    }
    case Rule::experts: return layout.expert == 1 || splits_experts(model, layout);
    case Rule::context:
      return layout.context == 1 || (!has_any_part<MambaMixer, Mamba2Mixer, DeltaMixer>(model) &&
                                     training.attention == AttentionKernel::flash);
    case Rule::sequence: return attempt.sequence % sequence_parts(layout) == 0;
    case Rule::interleaving: return layout.virtual_stages == 1 || layout.pipeline > 1;
    // The embedding and the head can each make a stage by themselves.
    case Rule::stages: return chunks <= layer_count(model) + 2;
    case Rule::batch: return attempt.global_batch % at_once == 0;
    case Rule::rounds:
      return layout.virtual_stages == 1 || attempt.global_batch / at_once % layout.pipeline == 0;
    case Rule::offload:
      return training.offload != Offload::parameters || (layout.zero == 3 && layout.pipeline == 1);
    case Rule::stage_layers:
      return counts.empty() || (std::ssize(counts) == chunks &&
                                std::reduce(counts.begin(), counts.end()) == layer_count(model));
    case Rule::search: break;
  }
  return !attempt.devices || *attempt.devices % devices == 0;
}

std::optional<Rule> first_broken(const Attempt& attempt) {
  const auto* rule = std::ranges::find_if(every<Rule>, [&](Rule each) { return !holds(each, attempt); });
  return rule == every<Rule>.end() ? std::nullopt : std::optional(*rule);
}

/// Finds the nearest values of single flags that get an attempt past the rule that it breaks.
class Offers {
 public:
  Offers(Attempt attempt, Rule broken) : m_attempt(std::move(attempt)), m_broken(broken) {}

  Offers& of(const Dial& dial) {
    return around(dial.flag, m_attempt.layout.*dial.value, 1,
                  [&](Attempt& attempt, Count value) { attempt.layout.*dial.value = value; });
  }

  Offers& of(std::string_view flag, Count Attempt::* size, Count unit) {
    return around(flag, m_attempt.*size, unit, [&](Attempt& attempt, Count value) { attempt.*size = value; });
  }

  [[nodiscard]] std::string text() const {
    if (m_offers.empty()) return "no one flag mends that, so lower several of the degrees";
    return fmt::format("the nearest that work are {}", fmt::join(m_offers, ", or "));
  }

 private:
  template <class Set>
  Offers& around(std::string_view flag, Count given, Count unit, const Set& set) {
    constexpr Count farthest = 4096;
    std::vector<std::string> values;
    for (const Count way : {-1, 1}) {
      Count value = way < 0 ? (given - 1) / unit * unit : ((given / unit) + 1) * unit;
      for (Count tries = 0; value > 0 && tries < farthest; ++tries, value += way * unit) {
        if (!works(value, set)) continue;
        values.push_back(std::to_string(value));
        break;
      }
    }
    // One is always the last resort.
    if (values.empty() && unit == 1 && works(1, set)) values.emplace_back("1");
    if (!values.empty()) m_offers.push_back(fmt::format("{} {}", flag, list_of(values, "or")));
    return *this;
  }

  /// It may leave other faults as they were, but for the second rule on the batch.
  template <class Set>
  [[nodiscard]] bool works(Count value, const Set& set) const {
    Attempt changed = m_attempt;
    set(changed, value);
    return std::ranges::all_of(every<Rule>, [&](Rule rule) {
      const bool is_at_stake = rule == m_broken || (m_broken == Rule::batch && rule == Rule::rounds);
      return holds(rule, changed) || (!is_at_stake && !holds(rule, m_attempt));
    });
  }

  Attempt m_attempt;
  Rule m_broken;
  std::vector<std::string> m_offers;
};

InputError expert_error(const Model& model, const TrainingLayout& layout, Offers& offers) {
  const Count experts = routed_experts(model);
  if (experts == 0)
    return {fmt::format("--ep {}: {} has no routed experts", layout.expert, model.name), "leave out --ep"};
  return {
      fmt::format(
          "--ep {} must divide the {} experts and a stage's {}, and divide --tp {} or be a multiple of it",
          layout.expert, display(experts), count_of(stage_ranks(layout), "device"), layout.tensor),
      offers.of(expert_dial).of(data_dial).text()};
}

InputError error_for(Rule rule, const Attempt& attempt) {
  const Model& model = attempt.training->model;
  const TrainingLayout& layout = attempt.layout;
  const Count at_once = layout.data * layout.micro_batch;
  const Count batch_unit = at_once * (layout.virtual_stages > 1 ? layout.pipeline : 1);
  Offers offers(attempt, rule);
  switch (rule) {
    case Rule::devices:
      return {fmt::format("--tp, --cp, --dp and --pp make more than the limit of {} devices",
                          display(limits::devices)),
              "use smaller degrees"};
    case Rule::heads:
      return {fmt::format("--tp {}: {}", layout.tensor, obstacle_to(model, {.tensor = layout.tensor})),
              offers.of(tensor_dial).text()};
    case Rule::experts: return expert_error(model, layout, offers);
    case Rule::context:
      if (!has_any_part<MambaMixer, Mamba2Mixer, DeltaMixer>(model))
        return {"--cp needs flash attention", "leave out --cp or --attention naive"};
      return {fmt::format("--cp {}: {} has recurrent layers, which tierline cannot split along the sequence",
                          layout.context, model.name),
              "leave out --cp"};
    case Rule::sequence:
      offers.of("--seq", &Attempt::sequence, sequence_parts(layout)).of(context_dial);
      if (layout.sequence_parallel) offers.of(tensor_dial);
      return {fmt::format("--seq {} does not divide among the {} ranks of --cp{}", attempt.sequence,
                          sequence_parts(layout), layout.sequence_parallel ? " and --sequence-parallel" : ""),
              offers.text()};
    case Rule::interleaving:
      return {"--virtual-stages needs a pipeline", "add --pp 2 or more, or leave it out"};
    case Rule::stages:
      return {fmt::format("{} has {}, too few for {}", model.name, count_of(layer_count(model), "layer"),
                          count_of(layout.pipeline * layout.virtual_stages,
                                   layout.virtual_stages > 1 ? "virtual stage" : "stage")),
              offers.of(pipeline_dial).of(virtual_dial).text()};
    case Rule::batch:
      return {fmt::format("--global-batch {} is no multiple of --dp {} x --micro-batch {}",
                          attempt.global_batch, layout.data, layout.micro_batch),
              offers.of("--global-batch", &Attempt::global_batch, batch_unit)
                  .of(batch_dial)
                  .of(data_dial)
                  .text()};
    case Rule::rounds:
      return {
          fmt::format("an interleaved pipeline takes micro-batches --pp {} at a time, and a replica has {}",
                      layout.pipeline, attempt.global_batch / at_once),
          offers.of("--global-batch", &Attempt::global_batch, batch_unit)
              .of(batch_dial)
              .of(virtual_dial)
              .text()};
    case Rule::offload:
      return {"--offload parameters streams each layer's shards from the host",
              "use it with --zero 3 and without --pp, or use --offload optimizer"};
    case Rule::stage_layers:
      return {
          fmt::format("--stage-layers gives {} in {}",
                      count_of(std::reduce(layout.stage_layers.begin(), layout.stage_layers.end()), "layer"),
                      count_of(std::ssize(layout.stage_layers), "stage")),
          fmt::format("give {} counts, one for each of --pp x --virtual-stages, and {} in all",
                      layout.pipeline * layout.virtual_stages, count_of(layer_count(model), "layer"))};
    case Rule::search: break;
  }
  return {fmt::format("--devices {} is no multiple of the {} that --tp, --cp, --dp and --pp take",
                      attempt.devices.value_or(1), device_count(layout)),
          offers.of(data_dial).of(pipeline_dial).of(tensor_dial).of(context_dial).text()};
}

}  // namespace

bool is_possible(const Training& training, const TrainingLayout& layout) {
  return !first_broken({&training, layout});
}

void require_possible(const Training& training, const TrainingLayout& layout, std::optional<Count> devices) {
  const Attempt attempt{&training, layout, devices};
  if (!holds(Rule::search, attempt) && holds(Rule::devices, attempt)) throw error_for(Rule::search, attempt);
  if (const auto rule = first_broken(attempt)) throw error_for(*rule, attempt);
}

bool fills_its_hosts(const Training& training, const TrainingLayout& layout) {
  return hosts_for(training.machine, stage_ranks(layout), layout.pipeline) ==
         ceil_div(device_count(layout), training.machine.topology.devices_per_host);
}

std::string flags_between(const TrainingLayout& from, const TrainingLayout& to) {
  std::string flags;
  for (const auto& [flag, value] : {tensor_dial, context_dial, expert_dial, pipeline_dial, virtual_dial,
                                    data_dial, zero_dial, batch_dial}) {
    if (from.*value != to.*value) flags += fmt::format(" {} {}", flag, to.*value);
  }
  if (from.stage_layers != to.stage_layers && !to.stage_layers.empty())
    flags += fmt::format(" --stage-layers {}", fmt::join(to.stage_layers, ","));
  if (from.recompute != to.recompute) flags += fmt::format(" --recompute {}", name_of(to.recompute));
  if (!from.sequence_parallel && to.sequence_parallel) flags += " --sequence-parallel";
  return flags.erase(0, 1);
}

std::string flags_of(const TrainingLayout& layout) { return flags_between({.zero = -1}, layout); }

std::vector<Count> divisors_of(Count number) {
  std::vector<Count> divisors;
  for (Count small = 1; small * small <= number; ++small) {
    if (number % small != 0) continue;
    divisors.push_back(small);
    if (small * small < number) divisors.push_back(number / small);
  }
  std::ranges::sort(divisors);
  return divisors;
}

}  // namespace tierline
