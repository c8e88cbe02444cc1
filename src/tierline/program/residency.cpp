#include "tierline/program/residency.hpp"

#include <algorithm>

namespace tierline {
namespace {

/// With `experts` of each bank.
Count count_weights(const Program& program, Count ExpertBank::* experts) {
  Count total = 0;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.lifetime != Lifetime::model) continue;
    const Count copies = program.blocks[tensor.block].repeats * (tensor.bank ? *tensor.bank.*experts : 1);
    total =
        checked_add(total, checked_multiply(checked_multiply(tensor.rows.factor, tensor.columns), copies));
  }
  return total;
}

}  // namespace

Bytes size_of_copies(const Program& program, const Tensor& tensor, const Step& step) {
  return stored_size(tensor, step) * program.blocks[tensor.block].repeats;
}

Bytes on_device(const Tensor& tensor, Bytes size) {
  return tensor.host_share == 0 ? size : scaled(size, 1 - tensor.host_share);
}

Bytes resident_bytes(const Program& program, Role role, const Step& step) {
  Bytes total;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role == role) total += on_device(tensor, size_of_copies(program, tensor, step));
  }
  return total;
}

Bytes host_bytes(const Program& program, const Step& step) {
  Bytes total;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.host_share == 0) continue;
    const Bytes size = size_of_copies(program, tensor, step);
    total += size - on_device(tensor, size);
  }
  return total;
}

// A kernel needs its inputs and results at once, so lifetimes run over whole kernels. Nothing is in place.
Bytes peak_activation_bytes(const Program& program, const Step& step) {
  if (program.operators.empty()) return {};
  const std::size_t last_kernel = program.operators.back().kernel;
  std::vector<Bytes> change(last_kernel + 2);
  for (const Tensor& tensor : program.tensors) {
    if (tensor.lifetime > Lifetime::step || tensor.stays_in_kernel) continue;
    const std::size_t first = tensor.producer ? program.operators[*tensor.producer].kernel : 0;
    const std::size_t last =
        tensor.lifetime == Lifetime::step ? last_kernel : program.operators[tensor.consumers.back()].kernel;
    const Bytes size = stored_size(tensor, step);
    change[first] += size;
    change[last + 1] = change[last + 1] - size;
  }
  Bytes live;
  Bytes peak;
  for (const Bytes delta : change) peak = std::max(peak, live += delta);
  return peak;
}

Bytes weight_bytes(const Program& program) {
  return resident_bytes(program, Role::weights) + resident_bytes(program, Role::experts) +
         program.idle.unlisted;
}

Bytes kv_bytes_per_token(const Program& program, Role cache) {
  return resident_bytes(program, cache, prefill_step(1, 1));
}

Count parameter_count(const Program& program) { return count_weights(program, &ExpertBank::experts); }

Count active_parameter_count(const Program& program) { return count_weights(program, &ExpertBank::top_k); }

}  // namespace tierline
