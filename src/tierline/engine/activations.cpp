#include "tierline/engine/activations.hpp"

#include <algorithm>
#include <cmath>

namespace tierline {
namespace {

/// The sizes that engines' buffers follow, in elements for each token on this device.
struct Widths {
  Count hidden = 0;
  Count widest = 0;  ///< outside the routed experts
  Count expert = 0;
  ExpertBank bank{.top_k = 0};
  Count heads = 0;
  Count queries = 0;
  Count window = no_window;
  Count vocabulary = 0;   ///< zero unless the head is here
  bool is_first = false;  ///< of the pipeline
  Bytes largest_host_weight;
  Bytes host_cache;  ///< of one layer
  Count host_window = 0;
};

void add_layer_tensor(Widths& widths, const Tensor& tensor) {
  if (tensor.lifetime == Lifetime::model && tensor.host_share > 0)
    widths.largest_host_weight = std::max(widths.largest_host_weight, stored_size(tensor, {}));
  if (tensor.role == Role::kv_cache) widths.window = std::min(widths.window, tensor.rows.window);
  if (tensor.role == Role::kv_cache && tensor.host_share > 0)
    widths.host_window = std::max(widths.host_window, tensor.rows.window);
  if (tensor.role != Role::activations) return;
  if (tensor.rows.axis == Axis::tokens) {
    widths.widest = std::max(widths.widest, tensor.columns);
    widths.hidden = tensor.columns;  // a layer ends with the stream
  } else if (tensor.rows.axis == Axis::routed && widths.expert == 0) {
    widths.expert = tensor.columns;
    widths.bank = tensor.rows.bank;
  }
}

Widths widths_of(const Program& program) {
  Widths widths{.is_first = std::holds_alternative<HostCopy>(program.operators.front().operation)};
  std::vector<Bytes> host_caches(program.blocks.size());
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role == Role::logits) widths.vocabulary = std::max(widths.vocabulary, tensor.columns);
    if (tensor.role == Role::kv_cache && tensor.host_share > 0)
      host_caches[tensor.block] += stored_size(tensor.format, 1, tensor.columns);
    if (program.blocks[tensor.block].is_layer) add_layer_tensor(widths, tensor);
  }
  widths.host_cache = std::ranges::max(host_caches);
  for (const Operator& op : program.operators) {
    const auto* attention = std::get_if<Attention>(&op.operation);
    if (attention == nullptr) continue;
    widths.heads = std::max(widths.heads, attention->heads);
    widths.queries = std::max(widths.queries, attention->heads * attention->head_dim);
  }
  return widths;
}

/// Unfused, a feed-forward holds gate, up and their product beside four copies of the stream. The sampler
/// runs after that is freed. The experts' two workspaces are never freed, and hold all of a rank's own tokens
/// or those that it receives.
Bytes torch_activations(const EngineProfile& profile, const Widths& widths, const Plan& plan,
                        const StepLimits& limits) {
  const Bytes element = stored_size(plan.numerics.storage.plain, 1, 1);
  const Bytes forward = element * ((3 * widths.widest) + (4 * widths.hidden)) * limits.tokens;
  const Bytes logits = (element + Bytes{profile.sampler_bytes}) * widths.vocabulary * limits.sequences;
  const Bytes sampling =
      profile.sampler_bytes > 0 ? logits + (element * widths.hidden * limits.tokens) : Bytes{};
  const auto pooled = static_cast<double>(limits.tokens * plan.parallel.attention_data);
  const Count rows =
      std::max(limits.tokens * widths.bank.top_k, exact_count(std::ceil(busiest_rows(widths.bank, pooled))));
  const Bytes experts =
      element * (std::max(2 * widths.expert, widths.hidden) + std::max(widths.expert, widths.hidden)) * rows;
  // Only engines with a budget keep such workspaces.
  return std::max(forward, sampling) + (profile.budget == Budget::none ? Bytes{} : experts) +
         profile.workspace;
}

/// llama.cpp's compute buffer, all in fp32. Logits for every token, attention and the feed-forward take turns
/// in it, beside a mask for each cache that flash attention casts to fp16.
Bytes ggml_activations(const Widths& widths, const Paging& paging, const Plan& plan,
                       const StepLimits& limits) {
  const auto cells = [&](Count window) {
    return slot_cells({.tokens = limits.context, .step_tokens = limits.tokens}, window, paging);
  };
  const auto for_step = [&](Count elements) { return Bytes{4} * limits.tokens * elements; };
  const bool is_flash = plan.attention == AttentionKernel::flash;
  const Count context = cells(no_window);
  const Count masks = context + (widths.window == no_window ? 0 : cells(widths.window));
  const Count kept = is_flash ? masks / 2 : masks;
  const Count hidden = widths.hidden;

  const Bytes logits = for_step(widths.vocabulary > 0 ? widths.vocabulary + hidden : 0);
  const Bytes attention =
      for_step((2 * hidden) + (2 * widths.queries)) + (is_flash ? Bytes{} : for_step(context) * widths.heads);
  const Count experts = widths.bank.top_k * std::max({3 * widths.expert, widths.expert + hidden, 2 * hidden});
  const Bytes feed_forward = for_step((3 * hidden) + std::max(3 * widths.widest, experts));

  // Devices that hold every layer work as a pipeline, with four copies of their inputs.
  const HostLayers host = plan.on_host.value_or(HostLayers{});
  if (plan.parallel.pipeline > 1 && host.layers == 0 && host.expert_layers == 0 && !host.attention) {
    const Count inputs =
        widths.is_first ? (4 * (masks + hidden)) + (is_flash ? kept : 0) : 4 * (kept + hidden);
    return for_step(inputs) + std::max({logits, attention, feed_forward});
  }
  const Count casting = is_flash && widths.is_first ? masks + (context / 2) : kept;
  const Bytes fetched_cache = widths.host_cache * cells(widths.host_window) * limits.sequences;
  return std::max({logits, attention + for_step(casting) + fetched_cache,
                   feed_forward + for_step(kept) + widths.largest_host_weight});
}

}  // namespace

Bytes engine_activations(const EngineProfile& profile, const Paging& paging, const Program& program,
                         const Plan& plan, const StepLimits& limits) {
  const Widths widths = widths_of(program);
  return profile.kind == EngineKind::llama_cpp ? ggml_activations(widths, paging, plan, limits)
                                               : torch_activations(profile, widths, plan, limits);
}

}  // namespace tierline
