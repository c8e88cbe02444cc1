#include "tierline/cli/training_flags.hpp"

#include <algorithm>

#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/model/load.hpp"

namespace tierline::cli {
namespace {

constexpr Count usual_sequence = 4096;

LayoutWishes read_wishes(const Arguments& arguments) {
  const auto degree = [&](const char* flag) { return arguments.count(flag, limits::devices); };
  return {.tensor = degree("--tp"),
          .context = degree("--cp"),
          .data = degree("--dp"),
          .pipeline = degree("--pp"),
          .expert = degree("--ep"),
          .virtual_stages = arguments.count("--virtual-stages", limits::layers),
          .stage_layers = read_stage_layers(arguments, 0),
          .micro_batch = arguments.count("--micro-batch", limits::sequences),
          .zero = arguments.count("--zero", 3, 0),
          .recompute = arguments.choice<Recompute>("--recompute"),
          .sequence_parallel = arguments.has("--sequence-parallel")};
}

bool parse_gradients(std::string_view text) {
  return require_name(text, make_names("16-bit", "fp32"), "value") == 1;
}

}  // namespace

std::vector<Parameter> training_parameters() {
  std::vector<Parameter> all{
      {"MODEL", "", model_help, Parameter::Arity::required},
      device_flag(),
      set_flag(),
      {"--seq", "N", "Tokens in a sequence (default: 4096, or the model's longest)"},
      {"--global-batch", "N", "Sequences in a step (default: a micro-batch for each stage and replica)"},
      {"--micro-batch", "N", "Sequences that a replica passes at a time (default: 1)"},
      {"--engine", "NAME", "torchtitan, fsdp or megatron (default: torchtitan)"}};
  add_group(
      all, "Layout",
      {{"--devices", "N", "Find the fastest layout of so many; flags that you give stay fixed"},
       {"--dp", "N", "Replicas that share the batch (default: 1)"},
       {"--zero", "0|1|2|3",
        "They shard optimizer, gradients, weights (default: 0; 3 if an FSDP engine is named)"},
       tp_flag(),
       {"--sequence-parallel", "", "They also split the norms and the stream", Parameter::Arity::no_value},
       {"--tp-overlap", "on|off", "Their collectives run beside the kernels (default: off)"},
       {"--cp", "N", "Devices that each sequence is split over (default: 1)"},
       {"--ep", "N", "Devices of a stage that hold different experts (default: 1)"},
       {"--pp", "N", "Pipeline stages, under 1F1B (default: 1)"},
       {"--virtual-stages", "N", "Chunks of layers that each stage interleaves (default: 1)"},
       {"--stage-layers", "N,N,...", "Layers in each stage or chunk (default: even, sparing the ends)"}});
  add_group(all, "Layout", interconnect_flags());
  add_group(all, "Numbers",
            {{"--precision", "PRECISION", "Mixed bf16, fp16 or fp8; pure-bf16; fp32 (default: bf16)"},
             {"--gradients", "16-bit|fp32", "How they are summed and sent (default: as the weights)"},
             {"--optimizer", "NAME", "adamw, adamw-8bit or sgd (default: adamw)"},
             {"--lora-rank", "N", "Train adapters of this rank, and freeze the rest"},
             {"--weights", "FORMAT", "Of the frozen weights; nf4 is QLoRA (default: the model's)"}});
  add_group(all, "Memory",
            {{"--recompute", "AMOUNT", "none, selective or full (default: none)"},
             {"--loss-chunks", "N", "Make the logits of so many parts in turn (default: 1)"},
             attention_flag(),
             {"--fusion", "full|none", "With none, as in eager PyTorch (default: full)"},
             {"--loss-fusion", "full|none", "The same, for the loss alone (default: as --fusion)"},
             routing_flag(),
             {"--offload", "WHAT", "To the host: none, optimizer, or parameters too (default: none)"}});
  add_group(all, "Memory", host_flags());
  add_group(all, "Memory", {headroom_flag()});
  return all;
}

StatedTraining read_training(const Arguments& arguments) {
  StatedTraining stated{.wishes = read_wishes(arguments),
                        .devices = arguments.count("--devices", limits::devices)};
  const auto trainer = [](std::string_view name) { return find_profile(name, Purpose::training); };
  Training& training = stated.training = {
      .model = load_model(arguments.text("MODEL")),
      .machine = read_machine(arguments, arguments.text("--device")),
      .engine = arguments.parsed("--engine", trainer).value_or(trainer(name_of(EngineKind::torchtitan))),
      .precision = arguments.choice<TrainingPrecision>("--precision").value_or(TrainingPrecision::bf16),
      .fp32_gradients = arguments.parsed("--gradients", parse_gradients).value_or(false),
      .optimizer = arguments.choice<Optimizer>("--optimizer").value_or(Optimizer::adamw),
      .lora_rank = arguments.count("--lora-rank", limits::width, 0).value_or(0),
      .frozen = read_weights(arguments),
      .loss_chunks = arguments.count("--loss-chunks", limits::tokens).value_or(1),
      .offload = arguments.choice<Offload>("--offload").value_or(Offload::none),
      .attention = read_attention(arguments),
      .fusion = read_fusion(arguments),
      .loss_fusion = arguments.choice<Fusion>("--loss-fusion").value_or(read_fusion(arguments)),
      .tp_overlap = arguments.is_on("--tp-overlap").value_or(false),
      .routing = read_routing(arguments),
      .headroom = read_headroom(arguments)};
  refuse_if(training.offload != Offload::none && has_unified_memory(training.machine),
            "--offload: " + training.machine.name + " shares one memory with its host", "leave it out");

  refuse_if(training.precision == TrainingPrecision::fp32 && arguments.has("--gradients") &&
                !training.fp32_gradients,
            "--gradients 16-bit: under --precision fp32 they are fp32", "leave it out");

  const bool shards_all = training.offload == Offload::parameters ||
                          (arguments.has("--engine") && training.engine.kind != EngineKind::megatron);
  if (shards_all && !stated.devices) stated.wishes.zero = stated.wishes.zero.value_or(3);
  const TrainingLayout layout = plainest_layout(stated.wishes);
  training.sequence = arguments.count("--seq", limits::tokens)
                          .value_or(std::min(usual_sequence, training.model.max_context.value_or(max_count)));
  training.global_batch =
      arguments.count("--global-batch", limits::sequences)
          .value_or(layout.micro_batch * stated.devices.value_or(layout.data * layout.pipeline));
  return stated;
}

}  // namespace tierline::cli
