#include "tierline/gpu/kernel_trials.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "tierline/gpu/device.hpp"
#include "tierline/gpu/tensor_trial.hpp"
#include "tierline/gpu/tile_checks.hpp"
#include "tierline/kernels/arena.hpp"
#include "tierline/kernels/conformance.hpp"
#include "tierline/kernels/reference.hpp"

namespace tierline::gpu {
namespace {

using kernels::Arena;
using kernels::row_bytes;
using kernels::Type;

// Those of Llama 3.1 8B.
constexpr Count hidden_size = 4096;
constexpr Count model_heads = 32;
constexpr Count model_kv_heads = 8;
constexpr Count head_columns = 128;

constexpr Count least_times_l2 = 4;

std::string shape_text(std::initializer_list<Count> sides) {
  std::string text;
  for (const Count side : sides) text += (text.empty() ? "" : " x ") + std::to_string(side);
  return text;
}

}  // namespace

KernelTrials::KernelTrials(int gpu, const SurveyScope& scope)
    : m_device(open_device(gpu)),
      m_gpu(properties_of(gpu)),
      m_scope(scope),
      m_room(scaled(memory_budget(scope, free_memory()), 0.25)),
      m_working_set(std::min(m_room, scope.depth == Depth::full
                                         ? std::max(m_gpu.l2 * 16, Bytes{Count{1} << 29U})
                                         : m_gpu.l2 * least_times_l2)) {}

Count KernelTrials::fitting(Count each) const { return std::max<Count>(m_working_set.value / each, 1); }

Count KernelTrials::gemm_side() const {
  return product_side(m_gpu, std::min(m_room, product_scratch(hidden_size)));
}

Type KernelTrials::tensor_type() const {
  return std::ranges::count(tensor_precisions(m_gpu), Precision::bf16) > 0 ? Type::bf16 : Type::fp16;
}

std::vector<std::string> KernelTrials::limits() const {
  if (m_working_set >= m_gpu.l2 * least_times_l2) return {};
  return {"the kernels were timed on " + display(m_working_set) +
          ", which is too little to get past L2, so their goals say little"};
}

KernelTiming KernelTrials::timed(const kernels::Launch& launch, Shape shape, Bytes size, Flops flops) {
  kernels::validate(launch);
  Trial trial{.run = repeated_on_device([&] { m_device->run(launch); })};
  // For each sample of attention, the reference fetches every key.
  trial.check = [&] {
    check(*m_device, launch, std::holds_alternative<kernels::Attention>(launch) ? 3 : 16);
  };
  const Traffic moved = flops.value > 0 ? Traffic{} : as_traffic(size);
  return {
      .shape = shape_text(shape),
      .reading = {
          .size = size, .work = {.moved = moved, .flops = flops}, .time = measure(trial, m_scope.effort)}};
}

KernelTiming KernelTrials::time_gemv(Type weights) {
  Arena arena(*m_device);
  const Count n = fitting(row_bytes(weights, hidden_size));
  const kernels::Product product{arena.random(is_float(weights) ? weights : Type::q8_1, 1, hidden_size),
                                 arena.random(weights, n, hidden_size), arena.blank(Type::fp32, 1, n)};
  return timed(product, {1, n, hidden_size}, arena.size());
}

KernelTiming KernelTrials::time_decode_attention(Type cache) {
  constexpr Count page_tokens = 16;
  Arena arena(*m_device);
  const Count room = fitting(2 * page_tokens * model_kv_heads * row_bytes(cache, head_columns));
  const Count pages = std::min<Count>(room, 4096 / page_tokens);
  const Count sequences = room / pages;
  const Count entries = sequences * pages * page_tokens * model_kv_heads;
  const kernels::Attention attention{
      .queries = arena.random(Type::bf16, sequences, model_heads * head_columns, 3),
      .keys = arena.random(cache, entries, head_columns, 2),
      .values = arena.random(cache, entries, head_columns),
      .result = arena.blank(Type::bf16, sequences, model_heads * head_columns),
      .paging = {.heads = model_kv_heads,
                 .page_tokens = page_tokens,
                 .pages_per_sequence = pages,
                 .table = arena.shuffled(sequences * pages)},
      .sequences = sequences,
      .context = pages * page_tokens};
  return timed(attention, {sequences, model_kv_heads, attention.context, head_columns}, arena.size());
}

KernelTiming KernelTrials::time_residual_norm() {
  Arena arena(*m_device);
  const Count rows = fitting(4 * row_bytes(Type::bf16, hidden_size));
  const kernels::RowPass pass{.input = arena.random(Type::bf16, rows, hidden_size),
                              .result = arena.blank(Type::bf16, rows, hidden_size),
                              .addend = arena.random(Type::bf16, rows, hidden_size),
                              .sum = arena.blank(Type::bf16, rows, hidden_size),
                              .norm_weights = arena.random(Type::bf16, 1, hidden_size)};
  return timed(pass, {rows, hidden_size}, arena.size());
}

KernelTiming KernelTrials::time_transposition(Type type) {
  constexpr Count tile = 64;
  Arena arena(*m_device);
  const Count side = tile * static_cast<Count>(std::sqrt(fitting(2 * row_bytes(type, tile * tile))));
  const kernels::Transposition transposition{arena.random(type, side, side), arena.blank(type, side, side)};
  return timed(transposition, {side, side}, arena.size());
}

KernelTiming KernelTrials::time_tensor_gemm() {
  Arena arena(*m_device);
  const Count side = gemm_side();
  const kernels::Product product{.input = arena.random(tensor_type(), side, side),
                                 .weights = arena.random(tensor_type(), side, side),
                                 .result = arena.blank(tensor_type(), side, side),
                                 .method = kernels::Product::Method::tensor_cores};
  return timed(product, {side, side, side}, arena.size(), product_flops(side));
}

KernelTiming KernelTrials::time_cublas_gemm() {
  const Count side = gemm_side();
  return {.shape = shape_text({side, side, side}),
          .reading = time_product(tensor_type() == Type::bf16 ? Precision::bf16 : Precision::fp16, m_gpu,
                                  Buffer(product_scratch(side)), m_scope.depth == Depth::full ? 4 : 1,
                                  m_scope.effort)};
}

KernelTiming KernelTrials::time_flash_attention(Count heads, Count tokens) {
  const Type type = tensor_type();
  while (tokens > 1 && Bytes{row_bytes(type, head_columns)} * (4 * heads * tokens) > m_room) tokens /= 2;
  Arena arena(*m_device);
  const kernels::Attention attention{.queries = arena.random(type, tokens, heads * head_columns, 3),
                                     .keys = arena.random(type, heads * tokens, head_columns, 2),
                                     .values = arena.random(type, heads * tokens, head_columns),
                                     .result = arena.blank(type, tokens, heads * head_columns),
                                     .paging = {.heads = heads, .page_tokens = tokens},
                                     .context = tokens};
  // Two multiply-adds for each column of each pair that the mask leaves.
  const Count pairs = heads * tokens * (tokens + 1) / 2;
  return timed(attention, {heads, tokens, head_columns}, arena.size(),
               {static_cast<double>(4 * head_columns * pairs)});
}

std::vector<Task> KernelTrials::tasks() {
  std::vector<Task> tasks = tile_tasks(*m_device, m_gpu);
  std::ranges::copy(kernels::conformance_tasks(*m_device), std::back_inserter(tasks));
  const auto add = [&](const std::string& name, const std::function<KernelTiming()>& time) {
    tasks.push_back(
        {"timing of " + name, [this, name, time] { m_timings.emplace_back(time()).name = name; }});
  };
  const auto named = [](const char* kernel, Type type) { return kernel + std::string(name_of(type)); };
  for (const Type type : kernels::every_weight_type)
    add(named("gemv_", type), [this, type] { return time_gemv(type); });
  for (const Type type : {Type::bf16, Type::int8})
    add(named("decode_attention_", type), [this, type] { return time_decode_attention(type); });
  add("residual_norm", [this] { return time_residual_norm(); });
  for (const Type type : {Type::fp32, Type::bf16})
    add(named("transpose_", type), [this, type] { return time_transposition(type); });
  add(tensor_gemm_name, [this] { return time_tensor_gemm(); });
  add(cublas_gemm_name, [this] { return time_cublas_gemm(); });
  add("flash_attention", [this] { return time_flash_attention(8, 2048); });
  if (m_scope.depth == Depth::full)
    add("flash_attention_large", [this] { return time_flash_attention(model_heads, 8192); });
  return tasks;
}

}  // namespace tierline::gpu
