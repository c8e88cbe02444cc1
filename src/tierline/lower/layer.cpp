#include "tierline/lower/layer.hpp"

#include <algorithm>

#include "tierline/core/overloaded.hpp"
#include "tierline/lower/branches.hpp"
#include "tierline/lower/sharding.hpp"

namespace tierline {
namespace {

template <class Half>
TensorId add_half(Lowering& lowering, const Half& half, TensorId input) {
  return std::visit(Overloaded{[&](Absent) { return input; },
                               [&](const auto& part) { return add_branch(lowering, part, input); }},
                    half);
}

TensorId add_stream_norm(Lowering& lowering, const std::string& name, TensorId input) {
  lowering.builder.start_kernel();
  return add_norm(lowering, name, input, lowering.model.hidden);
}

/// The addition ends the last kernel.
TensorId add_to_stream(Lowering& lowering, const std::string& name, TensorId stream, TensorId update) {
  return add_sum(lowering.builder, name + "_residual", stream, update);
}

template <class Half>
TensorId add_in_turn(Lowering& lowering, const std::string& name, const Half& half, TensorId stream) {
  if (std::holds_alternative<Absent>(half)) return stream;
  const Wiring wiring = lowering.model.wiring;
  lowering.builder.start_kernel();
  const TensorId input =
      wiring == Wiring::norm_after ? stream : add_stream_norm(lowering, name + "_norm", stream);
  TensorId update =
      add_rank_sum(lowering, name, add_half(lowering, half, add_whole_stream(lowering, name, input)));
  if (wiring != Wiring::norm_before) update = add_stream_norm(lowering, name + "_output_norm", update);
  return add_to_stream(lowering, name, stream, update);
}

/// The two halves are added before the ranks are, so one all-reduce serves both.
TensorId add_in_parallel(Lowering& lowering, const Layer& layer, TensorId stream) {
  const auto input_of = [&](const std::string& name) {
    return add_whole_stream(lowering, name, add_stream_norm(lowering, name + "_norm", stream));
  };
  TensorId input = input_of("mixer");
  const TensorId mixed = add_half(lowering, layer.mixer, input);
  lowering.builder.start_kernel();
  if (lowering.model.wiring == Wiring::parallel) input = input_of("mlp");
  const TensorId transformed = add_half(lowering, layer.feed_forward, input);
  const TensorId both = add_sum(lowering.builder, "branch_sum", mixed, transformed);
  return add_to_stream(lowering, "layer", stream, add_rank_sum(lowering, "layer", both));
}

TensorId add_block(Lowering& lowering, const LayerGroup& group, TensorId stream) {
  lowering.builder.start_block(
      {.repeats = std::ssize(group.indices), .is_layer = true, .first_layer = group.indices.front()});
  lowering.layer = group.indices.front();
  const Layer layer = shard(group.layer, lowering.plan.parallel);
  if (lowering.model.wiring >= Wiring::parallel) return add_in_parallel(lowering, layer, stream);
  const TensorId mixed = add_in_turn(lowering, "mixer", layer.mixer, stream);
  return add_in_turn(lowering, "mlp", layer.feed_forward, mixed);
}

}  // namespace

std::vector<LayerGroup> split_by_encoding(const Lowering& lowering, const LayerGroup& group) {
  if (group.indices.size() == 1) return {group};
  Lowering trial{lowering.model, lowering.plan};
  add_block(trial, group, add_stream_input(trial));

  std::vector<LayerGroup> parts;
  std::vector<std::vector<Encoding>> encodings_of_part;
  std::vector<Encoding> encodings;
  for (const Count index : group.indices) {
    encodings.clear();
    for (WeightSite site : trial.sites) {
      site.layer = index;
      encodings.push_back(encoding_of(lowering.plan.numerics.storage, lowering.model, site));
    }
    const auto part = std::ranges::find(encodings_of_part, encodings) - encodings_of_part.begin();
    if (part == std::ssize(parts)) {
      parts.push_back({group.layer, {}});
      encodings_of_part.push_back(encodings);
    }
    parts[part].indices.push_back(index);
  }
  return parts;
}

TensorId add_stream_input(Lowering& lowering) {
  return lowering.builder.add(Tensor{.name = "input",
                                     .rows = per_token,
                                     .columns = stream_columns(lowering),
                                     .format = lowering.plan.numerics.storage.plain,
                                     .lifetime = Lifetime::step});
}

TensorId add_layers(Lowering& lowering, const LayerGroup& group, TensorId input) {
  for (const LayerGroup& part : split_by_encoding(lowering, group)) input = add_block(lowering, part, input);
  lowering.layer = 0;
  return input;
}

}  // namespace tierline
