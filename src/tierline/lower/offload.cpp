#include "tierline/lower/offload.hpp"

#include <algorithm>

#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

bool is_cache(const Tensor& tensor) {
  return tensor.role == Role::kv_cache || tensor.role == Role::index_cache;
}

void stream_from_host(Program& program, const Streamed& streamed) {
  const auto is_layer_weight = [&](const Tensor& tensor) {
    return tensor.lifetime == Lifetime::model && program.blocks[tensor.block].is_layer;
  };
  Bytes weights;
  for (const Tensor& tensor : program.tensors) {
    if (is_layer_weight(tensor)) weights += size_of_copies(program, tensor);
  }
  const double share = streamed.weight_bytes.value > 0 ? std::min(streamed.weight_bytes / weights, 1.0)
                                                       : streamed.weight_share;
  for (Tensor& tensor : program.tensors) {
    if (is_layer_weight(tensor)) tensor.host_share = share;
    if (is_cache(tensor)) tensor.host_share = streamed.kv_share;
  }
}

Processor processor_for(const Program& program, const Operator& op, const HostLayers& host) {
  const auto has_operand = [&](const auto& matches) {
    return std::ranges::any_of(op.operands, [&](const Operand& operand) {
      return matches(operand, program.tensors[operand.tensor]);
    });
  };
  const auto is_lookup = [](const Operand& operand, const Tensor& tensor) {
    return tensor.lifetime == Lifetime::model && operand.rows.axis == Axis::tokens;
  };
  const auto is_held = [](const Operand&, const Tensor& tensor) {
    return tensor.lifetime == Lifetime::request;
  };
  const auto is_routed = [](const Operand& operand, const Tensor&) {
    return operand.rows.axis == Axis::routed;
  };
  if (has_operand(is_lookup) || (host.attention && has_operand(is_held))) return Processor::host;

  const Block& block = program.blocks[op.block];
  const bool is_kept = block.is_layer ? block.first_layer < host.layers ||
                                            (block.first_layer < host.expert_layers && has_operand(is_routed))
                                      : host.head;
  return is_kept ? Processor::host_if_few_tokens : Processor::device;
}

void mark_handovers(Program& program) {
  for (TensorId id = 0; id < program.tensors.size(); ++id) {
    const Tensor& tensor = program.tensors[id];
    if (!tensor.producer || tensor.lifetime != Lifetime::transient || tensor.role == Role::token_ids)
      continue;
    const auto first = std::ranges::find_if(tensor.consumers, [&](OperatorId consumer) {
      return program.operators[consumer].processor != program.operators[*tensor.producer].processor;
    });
    if (first == tensor.consumers.end()) continue;
    std::ranges::find(program.operators[*first].operands, id, &Operand::tensor)->may_change_processor = true;
  }
}

void compute_on_host(Program& program, const HostLayers& host) {
  for (Operator& op : program.operators) {
    op.processor = processor_for(program, op, host);
    if (op.processor == Processor::device) continue;
    for (const Operand& operand : op.operands) {
      Tensor& tensor = program.tensors[operand.tensor];
      if (tensor.lifetime >= Lifetime::request) tensor.host_share = 1;
    }
  }
  mark_handovers(program);
}

}  // namespace

void offload(Program& program, const Plan& plan) {
  program.host = {.pinned = plan.streamed.pinned, .prefetched = plan.streamed.prefetched};
  if (plan.on_host) {
    compute_on_host(program, *plan.on_host);
  } else {
    stream_from_host(program, plan.streamed);
  }
}

}  // namespace tierline
