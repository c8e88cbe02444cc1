#include <cmath>

#include "tierline/gpu/cuda/operands.hpp"
#include "tierline/gpu/cuda/plain_attention.cuh"
#include "tierline/gpu/cuda/tensor_attention.cuh"

namespace tierline::kernels::on_gpu {
namespace {

struct AttentionKernel {
  Schedule schedule;
  int warps = 1;
  int shared_bytes = 0;
  std::function<void(gpu::Grid, const AttentionJob&)> launch;
};
using AttentionKernels = std::vector<AttentionKernel>;

/// A tile takes as many new tokens as it can, and fills up with further heads of their group.
AttentionJob job_for(const Attention& attention, const Schedule& schedule) {
  AttentionJob job{attention, as_int(new_tokens(attention)),
                   as_int(query_heads(attention) / attention.paging.heads)};
  const int rows = as_int(schedule.block.rows);
  job.tile_tokens = std::min(job.tokens, rows);
  job.tile_heads = std::min(rows / job.tile_tokens, job.group);
  job.token_tiles = ceil_div(job.tokens, job.tile_tokens);
  job.head_tiles = ceil_div(job.group, job.tile_heads);
  job.splits = as_int(schedule.splits);
  job.score_scale =
      static_cast<float>(std::numbers::log2e * attention.keys.scale / std::sqrt(head_size(attention)));
  return job;
}

Count tiles_of(const AttentionJob& job) {
  return job.attention.sequences * job.attention.paging.heads * job.token_tiles * job.head_tiles;
}

template <Type Cache, int Width>
AttentionKernels tensor_kernels_at() {
  using namespace tensor_attention;
  AttentionKernels kernels;
  for (int warps = most_warps; warps >= 1; warps /= 2) {
    kernels.push_back(
        {{{Count{warps} * warp_rows, step_keys}, {warp_rows, step_keys}, {16, 8}},
         warps,
         Layout<Cache, Width>::bytes(warps),
         [](gpu::Grid grid, const AttentionJob& job) { gpu::launch(attend<Cache, Width>, grid, job); }});
  }
  return kernels;
}

template <Type Cache>
AttentionKernels tensor_kernels_over(Count columns) {
  return columns <= 64 ? tensor_kernels_at<Cache, 64>() : tensor_kernels_at<Cache, 128>();
}

AttentionKernels tensor_kernels(const Attention& attention, const Target& target) {
  const auto can_copy = [](const ConstMatrix& cache) {
    return is_in_vectors(cache) && stride_of(cache) < Count{1} << 31U;
  };
  const Count columns = head_size(attention);
  if (columns > 128 || !can_copy(attention.keys) || !can_copy(attention.values)) return {};
  if (attention.keys.type == Type::int8) return tensor_kernels_over<Type::int8>(columns);
  if (attention.keys.type == Type::fp16) return tensor_kernels_over<Type::fp16>(columns);
  if (attention.keys.type == Type::bf16 && is_ampere_or_later(target))
    return tensor_kernels_over<Type::bf16>(columns);
  return {};
}

AttentionKernels plain_kernels(const Attention& attention, const Target& target) {
  using namespace plain_attention;
  if (head_size(attention) > most_columns) {
    throw std::invalid_argument("a head has " + std::to_string(head_size(attention)) +
                                " columns, and the GPU's attention takes up to " +
                                std::to_string(most_columns));
  }
  AttentionKernels kernels;
  for (int warps = most_warps; warps >= 4; warps /= 2) {
    const Layout layout{as_int(round_up(head_size(attention), piece)), warps};
    if (layout.bytes() > target.shared_bytes) continue;
    kernels.push_back(
        {{{Count{warps} * warp_rows, step_keys}, {warp_rows, step_keys}, {1, 1}},
         warps,
         layout.bytes(),
         [layout](gpu::Grid grid, const AttentionJob& job) { gpu::launch(attend, grid, job, layout); }});
  }
  return kernels;
}

/// Enough to give each SM four warps or more, none with less than a step of keys.
Count splits_for(const Attention& attention, const AttentionKernel& kernel, const Target& target) {
  constexpr Count most_splits = 128;
  const Count warps = tiles_of(job_for(attention, kernel.schedule)) * kernel.warps;
  const Count keys = most_visible(attention);
  const Count steps = ceil_div(keys, kernel.schedule.block.columns);
  const Count wanted = std::min({ceil_div(4 * target.sms, warps), steps, most_splits});
  return ceil_div(steps, ceil_div(steps, wanted));
}

AttentionKernel kernel_for(const Attention& attention, const Target& target) {
  AttentionKernels kernels = tensor_kernels(attention, target);
  if (kernels.empty()) kernels = plain_kernels(attention, target);
  // A larger tile loads fewer keys. But it must be more than half full, and the largest holds an SM alone,
  // so it needs several for each to even out what a mask leaves them.
  const Count rows = new_tokens(attention) * query_heads(attention) / attention.paging.heads;
  const auto best = std::find_if(kernels.begin(), kernels.end() - 1, [&](const AttentionKernel& kernel) {
    return 2 * rows > kernel.schedule.block.rows &&
           (&kernel != kernels.data() || tiles_of(job_for(attention, kernel.schedule)) >= 4 * target.sms);
  });
  AttentionKernel kernel = attention.schedule ? choose(kernels, attention.schedule, "attention") : *best;
  kernel.schedule.splits =
      attention.schedule ? attention.schedule->splits : splits_for(attention, kernel, target);
  return kernel;
}

}  // namespace

Schedule schedule_for(const Attention& attention, const Target& target) {
  return kernel_for(attention, target).schedule;
}

void run(const Attention& attention, const Target& target) {
  const AttentionKernel kernel = kernel_for(attention, target);
  AttentionJob job = job_for(attention, kernel.schedule);
  job.counts = target.counts;
  as_int(attention.context);
  const Count heads = attention.queries.rows * query_heads(attention);
  if (job.splits > 1) {
    Matrix& partials = job.partials;
    partials = {.rows = as_int(heads * job.splits), .columns = round_up(head_size(attention) + 2, piece)};
    partials.data = target.workspace(partials.rows * stride_of(partials));
  }
  prepare(job.attention.queries, job.attention.keys, job.attention.values, job.attention.result,
          job.partials);
  kernel.launch(grid_of(tiles_of(job) * job.splits, Count{kernel.warps} * lanes, kernel.shared_bytes), job);
  if (job.splits > 1) gpu::launch(combine_splits, grid_of(heads, round_up(head_size(attention), lanes)), job);
}

}  // namespace tierline::kernels::on_gpu
