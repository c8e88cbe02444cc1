#include "tierline/reconcile/traced_steps.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/reconcile/identity.hpp"

namespace tierline {
namespace {

void require_same_model(const KernelMap& map, const Deployment& deployment) {
  constexpr std::size_t most_named = 3;
  if (map.stray_products.size() * 4 > map.sized_products) {
    std::vector<std::string> shapes;
    for (const ProductSizes& sizes : map.stray_products) {
      if (shapes.size() < most_named) add_once(shapes, fmt::format("{} x {}", sizes.outputs, sizes.inputs));
    }
    refuse_other_model(fmt::format("a model, or a --tp, with matrices of {}", list_of(shapes, "and")),
                       deployment);
  }
  refuse_if(map.steps.empty(), "none of its kernels is a product or attention", "trace a step of the model");
  if (std::ranges::count(map.steps, layer_count(deployment.model), &TracedStep::layers) > 0) return;
  const Count most = std::ranges::max(map.steps, {}, &TracedStep::layers).layers;
  refuse_other_model(fmt::format("a model with {}, or has no whole step", count_of(most, "layer")),
                     deployment);
}

std::optional<SequenceGroup> group_of(const StatedStep::Requests& requests,
                                      std::optional<Count> usual_cached) {
  const Count tokens = std::max<Count>(requests.tokens / requests.sequences, 1);
  if (!requests.context && !usual_cached) return std::nullopt;
  const Count cached =
      requests.context ? (*requests.context / requests.sequences) - tokens : usual_cached.value_or(0);
  return SequenceGroup{requests.sequences, tokens, std::max<Count>(cached, 0)};
}

/// `usual_cached` is what decoding sequences hold, if the user has said.
std::optional<Step> stated_work(const DeviceTrace& trace, const TracedStep& traced,
                                std::optional<Count> usual_cached) {
  const auto later = std::ranges::upper_bound(trace.stated_steps, traced.launched, {}, &StatedStep::start);
  if (later == trace.stated_steps.begin()) return std::nullopt;
  Step step;
  for (const auto& [requests, cached] :
       {std::pair(later[-1].prompts, std::optional<Count>(0)), std::pair(later[-1].decoding, usual_cached)}) {
    if (requests.sequences == 0) continue;
    const auto group = group_of(requests, cached);
    if (!group) return std::nullopt;
    step.groups.push_back(*group);
  }
  return step.groups.empty() ? std::nullopt : std::optional(step);
}

std::optional<Step> shaped_work(const TracedStep& traced) {
  if (!traced.attention || traced.attention->sequences < 1 || traced.attention->queries < 1)
    return std::nullopt;
  const auto [sequences, queries, keys] = *traced.attention;
  return Step{{{sequences, queries, std::max<Count>(keys - queries, 0)}}};
}

void require_sound(const Step& step) {
  for (const SequenceGroup& group : step.groups) {
    refuse_if(group.sequences > limits::sequences || group.new_tokens + group.cached_tokens > limits::tokens,
              "a step has more sequences or tokens than the limit", "check that it is the right file");
  }
}

/// As --weights names it.
std::optional<std::string> largest_weight_format(const DeviceTrace& trace) {
  constexpr std::array formats{std::pair("float", "fp32"), std::pair("c10::Half", "fp16"),
                               std::pair("c10::BFloat16", "bf16")};
  std::optional<std::string> found;
  Count largest = 0;
  for (const HostOp& op : trace.ops) {
    if (op.inputs == no_index ||
        (trace.names[op.name] != "aten::mm" && trace.names[op.name] != "aten::addmm"))
      continue;
    for (const TensorNote& input : trace.inputs[op.inputs]) {
      if (input.sizes.size() != 2 || std::min(input.sizes[0], input.sizes[1]) <= largest) continue;
      largest = std::min(input.sizes[0], input.sizes[1]);
      for (const auto& [type, format] : formats) {
        if (input.type == type) found = format;
      }
    }
  }
  return found;
}

Count claimed_decode_steps(const Claim& claim, const Workload& workload) {
  return claim.typed.contains("--output") ? std::max<Count>(workload.output - 1, 1) : 1;
}

/// The tokens cached at the middle decode step.
std::optional<Count> claimed_context(const Claim& claim, const Workload& workload) {
  if (!claim.typed.contains("--input")) return std::nullopt;
  return workload.input + ((claimed_decode_steps(claim, workload) - 1) / 2);
}

/// The last steps are taken for what the flags state. What comes earlier may be warm-up, of any size.
std::vector<KnownStep> claimed_steps(std::span<const TracedStep> untold, const Claim& claim,
                                     const Deployment& deployment, std::vector<std::string>& notes) {
  const Workload& workload = deployment.workload;
  const auto cached = claimed_context(claim, workload);
  refuse_if(!claim.phase || claim.phase == PhaseKind::request || !cached || !claim.typed.contains("--batch"),
            "it does not say what its steps ran",
            "add --batch, --input and --phase prefill or decode; or trace with record_shapes=True");
  const bool decodes = claim.phase == PhaseKind::decode;
  const Count wanted =
      std::min<Count>(decodes ? claimed_decode_steps(claim, workload) : 1, std::ssize(untold));
  const Count sequences = sequences_here(deployment, workload);
  const Step step = decodes ? decode_step(sequences, cached.value_or(0))
                            : Step{{{sequences, workload.input - workload.prefix, workload.prefix}}};
  std::vector<KnownStep> known;
  for (const TracedStep& traced : untold.last(wanted)) known.push_back({traced, step});
  add_once(notes, fmt::format("The trace does not say what its steps ran, so its last {} taken for the {} "
                              "that the flags state.",
                              wanted == 1 ? "is" : display(wanted) + " are",
                              name_of(claim.phase.value_or(PhaseKind::decode))));
  return known;
}

void settle_phase_and_outputs(KnownStep& known) {
  std::vector<SequenceGroup>& groups = known.step.groups;
  const auto decodes = [](const SequenceGroup& group) {
    return group.new_tokens == 1 && group.cached_tokens > 0;
  };
  if (std::ranges::all_of(groups, decodes)) known.phase = PhaseKind::decode;
  for (SequenceGroup& group : groups) {
    const bool has_all_logits =
        groups.size() == 1 && known.traced.logits == group.sequences * group.new_tokens;
    group.outputs = has_all_logits ? group.new_tokens : static_cast<Count>(known.traced.has_head);
  }
}

}  // namespace

std::pair<FlagValues, FlagValues> flags_of(const DeviceTrace& trace) {
  FlagValues stated;
  FlagValues usual{{"--engine", trace.stated_steps.empty() && !trace.ops.empty() ? "transformers" : "vllm"}};
  const auto shows = [&](Markers markers) {
    for (std::uint32_t name = 0; name < trace.names.size(); ++name) {
      if (mentions_any(trace.names[name], markers)) return true;
    }
    return false;
  };
  if (shows({"triton_poi_", "triton_red_", "triton_per_", "Torch-Compiled Region"}) &&
      trace.stated_steps.empty())
    usual["--engine"] = "torch-compile";
  if (shows({"vllm::"})) usual["--engine"] = "vllm";
  if (shows({"sglang::", "sgl_kernel"})) usual["--engine"] = "sglang";
  if (shows({"mul_mat_vec", "mul_mat_q"})) usual["--engine"] = "llama.cpp";
  // Quantized layers are other operators, so the products only suggest their format.
  if (const auto format = largest_weight_format(trace)) stated["--weights"] = *format;
  if (usual["--engine"] != "transformers" ||
      shows({"bitsandbytes", "_scaled_mm", "int4", "marlin", "awq", "gptq"}))
    stated.clear();
  if (stated.contains("--weights")) usual["--kv"] = stated["--weights"];
  return {stated, usual};
}

std::vector<KnownStep> known_steps(const DeviceTrace& trace, const KernelMap& map, const Claim& claim,
                                   const Deployment& deployment, std::vector<std::string>& notes) {
  require_same_model(map, deployment);
  const auto usual_cached = claimed_context(claim, deployment.workload);
  std::vector<KnownStep> known;
  std::vector<TracedStep> untold;
  for (const TracedStep& traced : map.steps) {
    if (traced.layers != layer_count(deployment.model)) continue;
    const auto step =
        trace.stated_steps.empty() ? shaped_work(traced) : stated_work(trace, traced, usual_cached);
    if (step) known.push_back({traced, *step});
    if (!step) untold.push_back(traced);
  }
  if (known.empty()) known = claimed_steps(untold, claim, deployment, notes);
  for (KnownStep& each : known) {
    require_sound(each.step);
    settle_phase_and_outputs(each);
    if (!each.traced.has_head)
      add_once(notes,
               "The run has no output head: no product makes logits. The prediction leaves it out too.");
  }
  if (const Count others = std::ssize(map.steps) - std::ssize(known); others > 0)
    add_once(notes,
             fmt::format("Left out of the times: {} that the trace has only in part, or of unknown size.",
                         count_of(others, "step")));
  if (claim.phase && claim.phase != PhaseKind::request)
    std::erase_if(known, [&](const KnownStep& each) { return each.phase != claim.phase; });
  return known;
}

}  // namespace tierline
