#include "tierline/lower/segments.hpp"

#include <algorithm>
#include <utility>

#include "tierline/lower/ends.hpp"
#include "tierline/lower/layer.hpp"

namespace tierline {
namespace {

/// Cross-entropy in fp32, over this rank's part of the vocabulary.
TensorId add_loss(Lowering& lowering, TensorId logits) {
  ProgramBuilder& builder = lowering.builder;
  builder.start_kernel();
  if (builder[logits].format != formats::fp32)
    logits = add_conversion(builder, "logits", logits, formats::fp32);
  const TensorId normal =
      add_streaming(builder, "log_softmax", {logits}, vector_flops::softmax, Derivative::from_result);
  const TensorId loss = add_streaming(builder, "loss", {normal}, 0, Derivative::linear);
  builder[loss].columns = 1;
  return loss;
}

Program finish_with(Lowering& lowering, TensorId result) {
  lowering.builder[result].lifetime = Lifetime::step;
  return std::move(lowering.builder).finish();
}

/// Under adapters nothing before the first layer learns, so that layer's backward pass is shorter.
std::vector<LayerGroup> like_layers(const Model& model, const Plan& plan, bool has_adapters) {
  std::vector<LayerGroup> groups;
  for (const LayerGroup& group : model.groups) {
    for (LayerGroup& part : split_by_encoding({model, plan}, group)) {
      if (has_adapters && part.indices.front() == 0 && part.indices.size() > 1) {
        groups.push_back({part.layer, {0}});
        part.indices.erase(part.indices.begin());
      }
      groups.push_back(std::move(part));
    }
  }
  return groups;
}

}  // namespace

std::vector<Segment> lower_segments(const Model& model, const Plan& plan, Keeping keeping) {
  using enum Segment::Kind;
  const ForTraining training = plan.training.value_or(ForTraining{});
  const bool has_adapters = training.adapter_rank > 0;
  std::vector<Segment> segments;
  const auto add_end = [&](Segment::Kind kind, const auto& add_operators) {
    Plan own = plan;
    if (kind == loss) own.fusion = training.loss;
    Lowering lowering{model, own};
    const TensorId result = add_operators(lowering);
    Segment segment{kind,
                    {},
                    with_backward(finish_with(lowering, result), own, {true, has_adapters},
                                  std::min(keeping, Keeping::all_but_gathered))};
    const auto& tensors = segment.passes.forward.tensors;
    const auto table =
        std::ranges::find(tensors, kind == loss ? "lm_head.weight" : "embedding.weight", &Tensor::name);
    if (model.tied_head && table != tensors.end())
      segment.tied_table = static_cast<TensorId>(table - tensors.begin());
    segments.push_back(std::move(segment));
  };

  add_end(embedding, [](Lowering& lowering) {
    return add_embedding(lowering, add_vocabulary_table(lowering, "embedding.weight", WeightKind::embedding));
  });
  for (LayerGroup& group : like_layers(model, plan, has_adapters)) {
    Lowering lowering{model, plan};
    const Count first = group.indices.front();
    const TensorId result = add_layers(lowering, {group.layer, {first}}, add_stream_input(lowering));
    const Wanted wanted{.input = first > 0 || !has_adapters, .adapters_only = has_adapters};
    segments.push_back({layer, std::move(group.indices),
                        with_backward(finish_with(lowering, result), plan, wanted, keeping)});
  }
  if (model.final_norm) {
    add_end(final_norm, [&](Lowering& lowering) {
      return add_norm(lowering, "final_norm", add_stream_input(lowering), model.hidden);
    });
  }
  add_end(loss, [](Lowering& lowering) {
    const TensorId stream = add_whole_stream(lowering, "head", add_stream_input(lowering));
    return add_loss(lowering, add_logits(lowering, stream, std::nullopt));
  });
  return segments;
}

Program lower_border(const Model& model, const Plan& plan, Count stage, Count stage_ranks) {
  Lowering lowering{model, plan};
  add_send(lowering, add_stream_input(lowering), stage, stage_ranks);
  lowering.builder.start_kernel();
  return finish_with(lowering, add_receive(lowering));
}

}  // namespace tierline
