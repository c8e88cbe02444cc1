#include "tierline/train/training.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"

namespace tierline {
namespace {

/// As in bitsandbytes: blocks of 256 with an fp32 scale.
constexpr Format eight_bit_moment{.name = "int8", .block_elements = 256, .block_bits = (256 * 8) + 32};

Format plain_format(TrainingPrecision precision) {
  if (precision == TrainingPrecision::fp32) return formats::fp32;
  return precision == TrainingPrecision::fp16 ? formats::fp16 : formats::bf16;
}

StateFormats state_formats(const Training& training) {
  const Format plain = plain_format(training.precision);
  const bool is_mixed = training.precision < TrainingPrecision::pure_bf16;
  const Format wide = is_mixed ? formats::fp32 : plain;
  const Format moment = training.optimizer == Optimizer::adamw_8bit ? eight_bit_moment : wide;
  return {.weights = plain,
          .gradients = training.fp32_gradients ? formats::fp32 : plain,
          .master = is_mixed ? std::optional(wide) : std::nullopt,
          .moments = std::vector<Format>(training.optimizer == Optimizer::sgd ? 1 : 2, moment)};
}

/// Nothing stands for the checkpoint's own.
std::optional<WeightScheme> weights_of(const Training& training) {
  const Model& model = training.model;
  if (training.lora_rank > 0 && (training.frozen || model.stored_as || model.unread_quantization))
    return training.frozen;
  const bool is_fp8 = training.precision == TrainingPrecision::fp8 && training.lora_rank == 0;
  return parse_weight_scheme(is_fp8 ? formats::fp8.name : plain_format(training.precision).name);
}

/// No engine trains with sums in fp16, and frozen weights are widened to the precision of training.
Machine with_usable_peaks(Machine machine, TrainingPrecision asked) {
  for (const Precision precision : every<Precision>) {
    const bool is_usable = precision <= Precision::tf32 ||
                           (precision <= Precision::bf16 && asked != TrainingPrecision::fp32) ||
                           (precision == Precision::fp8 && asked == TrainingPrecision::fp8);
    if (!is_usable) machine.peaks[precision].reset();
  }
  return machine;
}

void check_frozen_weights(const Training& training, const Storage& storage) {
  const Format& matrices = storage.matrices.format;
  refuse_if(is_ggml(storage.weights, training.model),
            fmt::format("adapters are not trained on llama.cpp's {} weights", storage.weights.name),
            "use --weights nf4 for QLoRA, or --weights bf16");
  refuse_if(
      training.frozen && bits_per_element(matrices) >= 16 &&
          bits_per_element(matrices) != bits_per_element(plain_format(training.precision)),
      fmt::format("--weights {}: frozen weights that are not quantized have the width of --precision {}",
                  storage.weights.name, name_of(training.precision)),
      "leave out --weights, or change --precision");
  refuse_if(training.precision == TrainingPrecision::fp8 && matrices.name != formats::fp8.name,
            "--precision fp8 under adapters needs frozen weights in fp8",
            "add --weights fp8, or use --precision bf16");
}

}  // namespace

Numerics numerics_of(const Training& training) {
  refuse_if(training.frozen && training.lora_rank == 0,
            "--weights is the format of frozen weights, and none are frozen",
            "add --lora-rank 16 to train adapters, or choose the format of training with --precision");
  refuse_if(training.precision == TrainingPrecision::fp8 && !peak(training.machine, Precision::fp8),
            fmt::format("--precision fp8: {} has no fp8 arithmetic", training.machine.name),
            "use --precision bf16");
  const Format plain = plain_format(training.precision);
  Storage storage = choose_storage(training.model, weights_of(training), plain);
  if (training.lora_rank > 0) check_frozen_weights(training, storage);

  storage.plain = plain;
  return choose_numerics(storage, with_usable_peaks(training.machine, training.precision));
}

Parallelism layer_split(const TrainingLayout& layout) {
  const Count ranks = std::max(layout.tensor, layout.expert);
  return {.tensor = ranks, .expert = layout.expert, .attention_data = ranks / layout.tensor};
}

Plan plan_of(const Training& training, const TrainingLayout& layout) {
  return {.numerics = numerics_of(training),
          .parallel = layer_split(layout),
          .fusion = training.fusion,
          .attention = training.attention,
          .routing = training.routing,
          .training = ForTraining{.splits_sequence = layout.sequence_parallel,
                                  .hides_tensor_collectives = training.tp_overlap,
                                  .loss = training.loss_fusion,
                                  .context_ranks = layout.context,
                                  .adapter_rank = training.lora_rank}};
}

StatePlan state_plan_of(const Training& training, const TrainingLayout& layout) {
  const auto replicas_of = [&](Count group) { return Replicas{stage_ranks(layout) / group, group}; };
  StatePlan plan{.formats = state_formats(training),
                 .adapters_only = training.lora_rank > 0,
                 .zero = layout.zero,
                 .dense = replicas_of(layout.tensor),
                 .experts = replicas_of(layer_split(layout).tensor),
                 .offload = training.offload,
                 .host_sharers = std::min(device_count(layout), training.machine.topology.devices_per_host)};
  // Two ranks half the devices apart share a link or a host just when all the devices do.
  if (layout.pipeline > 1) plan.pipeline_span = ceil_div(device_count(layout), Count{2});
  return plan;
}

Keeping keeping_of(const Training& training, Recompute recompute) {
  return training.engine.keeps[static_cast<std::size_t>(recompute)];
}

// Context-parallel ranks take early and late tokens alike, so each has an even share of the causal triangle:
// as if its tokens stood in the middle of the sequence.
Step micro_step(const Training& training, const TrainingLayout& layout) {
  const Count tokens = training.sequence / layout.context;
  return {
      {{.sequences = layout.micro_batch,
        .new_tokens = tokens,
        .cached_tokens = (training.sequence - tokens) / 2,
        .elsewhere = static_cast<double>(layout.micro_batch * (layer_split(layout).attention_data - 1))}}};
}

}  // namespace tierline
