#include "tierline/train/training_caveats.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/train/layout_rules.hpp"

namespace tierline {
namespace {

/// Published peaks were often a tenth above the predicted ones.
constexpr double tight_share = 0.9;

void note_state(Caveats& caveats, const Training& training, const TrainingLayout& layout) {
  const StateFormats formats = state_plan_of(training, layout).formats;
  const auto bytes = [](const Format& format) { return bits_per_element(format) / 8; };
  const double optimizer = (formats.master ? bytes(*formats.master) : 0) +
                           (bytes(formats.moments.front()) * static_cast<double>(formats.moments.size()));
  caveats.assumptions.push_back(fmt::format(
      "Before sharding, each trained weight takes {:g} bytes, its gradient {:g}, and {}{} {:.3g}. All are "
      "there through the whole step.",
      bytes(formats.weights), bytes(formats.gradients), formats.master ? "its master copy and " : "",
      training.optimizer == Optimizer::sgd ? "its momentum" : "its two moments", optimizer));
  if (training.precision == TrainingPrecision::fp8 && training.lora_rank == 0) {
    caveats.assumptions.emplace_back(
        "Weights are read and gathered in fp8, which engines offer as an option. Casting them is not "
        "counted.");
  }
  const Model& model = training.model;
  if (training.lora_rank > 0) {
    caveats.assumptions.emplace_back(
        "Every matrix of the layers has an adapter, those of experts too; queries, keys and values have one "
        "each.");
  } else if (model.stored_as || model.unread_quantization) {
    caveats.warnings.push_back(fmt::format(
        "The checkpoint is quantized, but all its weights are trained in {}; --lora-rank keeps them frozen.",
        name_of(training.precision)));
  }
  if (layout.zero >= 2 && layout.pipeline > 1 && layout.context * layout.data > 1) {
    caveats.warnings.push_back(
        fmt::format("A pipeline holds its stage's whole {}gradients through the step, so --zero {} takes "
                    "more room than --zero 1.",
                    layout.zero == 3 ? "weights and " : "", layout.zero));
  }
}

void note_activations(Caveats& caveats, const Training& training, const TrainingLayout& layout) {
  constexpr EnumMap<Keeping, const char*> rules{
      {"", "", "Selective recomputation makes the attention scores again, as Megatron does.",
       "Selective recomputation keeps the results of attention and of every other product, as torchtitan "
       "does.",
       "Full recomputation keeps each layer's input, and runs the layer again as far as the backward pass "
       "needs it.",
       "Full recomputation keeps each layer's input, and runs the whole layer again."}};
  const Keeping keeping = keeping_of(training, layout.recompute);
  if (layout.recompute != Recompute::none) caveats.assumptions.emplace_back(rules[keeping]);
  if (keeping == Keeping::all_but_scores && training.attention == AttentionKernel::flash)
    caveats.warnings.emplace_back(
        "Flash attention stores no scores, so under Megatron --recompute selective changes nothing.");
  if (training.fusion == Fusion::full)
    caveats.assumptions.emplace_back(
        "Norms and activations are fused, as under torch.compile. Eager PyTorch saves more: see --fusion "
        "none.");
  if (training.loss_fusion == Fusion::full)
    caveats.assumptions.emplace_back(
        "The loss is fused. PyTorch's own takes over twice the room: see --loss-fusion none.");
  if (const auto sentence = describe(numerics_of(training).matrices, "the weights", training.machine))
    caveats.assumptions.push_back(*sentence);
}

void note_layout(Caveats& caveats, const Training& training, const Assessment& assessment) {
  const TrainingLayout& layout = assessment.trial.layout;
  if (device_count(layout) > 1) {
    caveats.assumptions.push_back(fmt::format(
        "Bytes and FLOPs are for one device{}. Ranks fill hosts of {} by tensor, then context, data and "
        "pipeline. What replicas exchange runs beside the kernels.",
        layout.pipeline > 1 ? fmt::format(" of the busiest stage ({})", assessment.busiest + 1) : "",
        training.machine.topology.devices_per_host));
  }
  if (!fills_its_hosts(training, layout)) {
    caveats.warnings.push_back(
        fmt::format("Each stage is spread evenly over hosts of its own or lies within one, so these {} take "
                    "{} of {}. The idle devices are not in the cost.",
                    count_of(device_count(layout), "device"),
                    count_of(hosts_for(training.machine, stage_ranks(layout), layout.pipeline), "host"),
                    training.machine.topology.devices_per_host));
  }
  if (routed_experts(training.model) > 0) {
    caveats.assumptions.push_back(
        fmt::format("Tokens are routed as --routing {} has it, none is dropped, and each goes once to a host "
                    "that has its experts. A router that favours some experts needs more time and memory.",
                    name_of(training.routing)));
  }
  const TrainingMemory& memory = assessment.memory;
  if (fits(memory) && peak_of(memory) / usable(memory) > tight_share)
    caveats.warnings.emplace_back(
        "Under a tenth of the memory is spare, and real peaks can exceed this one by more than that; see "
        "--headroom.");
  if (memory.on_host.value > 0 && !memory.host_total)
    caveats.left_out.emplace_back("Whether the host has the room: see --host-memory.");
}

}  // namespace

Caveats caveats_for(const Training& training, const Assessment& assessment) {
  const TrainingLayout& layout = assessment.trial.layout;
  Caveats caveats = caveats_for(training.model, training.sequence);
  add_new(caveats, caveats_for(assessment.step.phase.totals, training.machine));
  note_state(caveats, training, layout);
  note_activations(caveats, training, layout);
  note_layout(caveats, training, assessment);
  caveats.assumptions.push_back(training.engine.timed_on);
  if (training.model.vision_parameters > 0 || training.model.prediction)
    caveats.warnings.push_back(fmt::format("Only the text decoder is trained and counted, not its {}.",
                                           training.model.prediction ? "prediction layers" : "vision tower"));
  caveats.left_out.emplace_back(
      "Dropout, auxiliary losses, padding, loading data, evaluation, saving checkpoints and restarts.");
  return caveats;
}

}  // namespace tierline
