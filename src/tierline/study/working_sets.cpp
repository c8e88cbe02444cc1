#include "tierline/study/working_sets.hpp"

#include <algorithm>

#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

/// The tensors with `role` in the layer that has most of them.
Bytes in_one_layer(const Program& program, Role role, const Step& step) {
  std::vector<Bytes> per_block(program.blocks.size());
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role == role && program.blocks[tensor.block].is_layer)
      per_block[tensor.block] += stored_size(tensor, step);
  }
  return std::ranges::max(per_block);
}

/// The largest stored tensor with `role` in any layer.
Bytes largest(const Program& program, Role role, const Step& step) {
  Bytes most;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role != role || tensor.stays_in_kernel || !program.blocks[tensor.block].is_layer) continue;
    most = std::max(most, stored_size(tensor, step));
  }
  return most;
}

}  // namespace

std::vector<WorkingSet> working_sets(const Deployment& deployment, const Evaluation& evaluation) {
  const Setup& setup = evaluation.setup;
  const Program& program = setup.stages[evaluation.capacity.stage];
  const Workload& workload = evaluation.workload;
  const Step last = last_step(setup, deployment, workload);
  SequenceGroup prompts = prompts_of(setup, deployment, workload);
  if (const auto chunk = chunk_limit(deployment, workload)) {
    prompts.new_tokens = std::min(prompts.new_tokens, *chunk);
    prompts.sequences = std::min(prompts.sequences, *chunk / prompts.new_tokens);
  }
  const Step prefill{{prompts}};
  std::vector<WorkingSet> sets{
      {"largest_matrix", "a layer's largest matrix", largest(program, Role::weights, last)},
      {"layer_weights", "one layer's weights", in_one_layer(program, Role::weights, last)},
      {"sequence_kv", "one layer's cache, one sequence",
       in_one_layer(program, Role::kv_cache,
                    last_step(setup, deployment, {1, workload.input, workload.output}))},
      {"layer_kv", "one layer's cache, whole batch", in_one_layer(program, Role::kv_cache, last)},
      {"prefill_activation", "largest activation in prefill", largest(program, Role::activations, prefill)}};
  sets.push_back({"layer_experts", "one layer's routed experts", in_one_layer(program, Role::experts, last)});
  sets.push_back({"layer_state", "one layer's state, whole batch", in_one_layer(program, Role::state, last)});
  if (deployment.attention == AttentionKernel::naive) {
    sets.push_back(
        {"prefill_scores", "attention scores in prefill", largest(program, Role::scores, prefill)});
  }
  if (has_phase(workload, PhaseKind::decode)) {
    sets.push_back(
        {"decode_activation", "largest activation in decode", largest(program, Role::activations, last)});
  }
  sets.push_back(
      {"all", "all weights and cache", evaluation.capacity.held.weights + evaluation.capacity.held.kv});
  std::erase_if(sets, [](const WorkingSet& set) { return set.size.value == 0; });
  return sets;
}

std::vector<WorkingSet> working_sets(const Program& program, const Step& step) {
  std::vector<WorkingSet> sets;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.stays_in_kernel) continue;
    const bool is_result = tensor.consumers.empty();
    sets.push_back(
        {is_result ? "result" : tensor.name, is_result ? "result" : tensor.name, stored_size(tensor, step)});
  }
  sets.push_back(
      {"all", "all that is live at once", weight_bytes(program) + peak_activation_bytes(program, step)});
  return sets;
}

std::optional<bool> fits_in(Bytes size, const Machine& machine, Resource cache) {
  const auto room = capacity(machine, cache);
  return room ? std::optional(size <= *room) : std::nullopt;
}

}  // namespace tierline
