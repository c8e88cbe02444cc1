#include "tierline/gpu/tile_checks.hpp"

#include <algorithm>
#include <cmath>

#include "tierline/kernels/arena.hpp"
#include "tierline/kernels/reference.hpp"

namespace tierline::gpu {
namespace {

using kernels::Matrix;
using kernels::RowPass;
using kernels::Type;

struct TileChecks {
  using Method = kernels::Product::Method;

  kernels::Device& device;
  bool is_turing;
  kernels::Arena arena{device};

  void expect(const kernels::Launch& launch) const { run_checked(device, launch); }

  /// Also that nothing is stored to the right of the result, or below it.
  void product(kernels::Product product, std::optional<Tile> block = {}) {
    const Count m = product.input.rows;
    const Count n = product.weights.rows;
    const Matrix frame = arena.blank(Type::bf16, m + 1, (n / 8 * 8) + 16);
    product.result = part_of(frame, {0, m}, {0, n});
    if (block) product.schedule = Schedule{.block = *block};
    expect(product);
    product.gate = arena.random(product.weights.type, n, product.weights.columns);
    product.bias = arena.random(Type::bf16, 1, n);
    product.gate_bias = arena.random(Type::fp32, 1, n);
    product.residual = arena.random(Type::fp16, m, n);
    if (block && product.method != Method::tiled)
      product.schedule = Schedule{.block = {block->rows, block->columns / 2}};
    expect(product);
    for (Count row = 0; row <= m; ++row) {
      const std::vector<float> margin =
          download_row(device, part_of(frame, {0, m + 1}, {row < m ? n : 0, frame.columns}), row);
      require_right(std::ranges::all_of(margin, [](float number) { return std::isnan(number); }),
                    "a product's margin");
    }
  }

  void gemms() {
    const auto operands = [&](Type type, Count m, Count n, Count k, Method method) {
      return kernels::Product{
          .input = arena.random(type, m, k), .weights = arena.random(type, n, k), .method = method};
    };
    for (const Count side : {8, 16, 32})
      product(operands(Type::fp16, 35, 37, 41, Method::tiled), Tile{side, side});
    if (is_turing) return;
    for (const Type type : {Type::bf16, Type::fp16}) {
      for (const Tile block : {Tile{128, 256}, Tile{128, 128}, Tile{64, 64}})
        product(operands(type, block.rows + 3, block.columns + 13, 168, Method::tensor_cores), block);
    }
    product(operands(Type::bf16, (9 * 64) + 1, 65, 8, Method::tensor_cores), Tile{64, 64});  // a second band
  }

  void gemvs() {
    for (const Type type : kernels::every_weight_type) {
      const Count k = is_float(type) ? 2056 : 7424;
      for (const Count m : {1, 6})
        product({.input = arena.random(is_float(type) ? type : Type::q8_1, m, k),
                 .weights = arena.random(type, 11, k)});
    }
  }

  /// Two sequences of 45 new tokens, with three heads to a group, in pages of 7.
  void attention(Type queries, Type cache, Count size, Count rows) {
    constexpr Count pages = 29;
    constexpr Count entries = 2 * pages * 7;
    kernels::Attention attention{
        .queries = arena.random(queries, 90, 3 * size, 3),
        .keys = arena.random(cache, entries, size, 2),
        .values = arena.random(cache, entries, size),
        .result = arena.blank(queries, 90, 3 * size),
        .paging = {.page_tokens = 7, .pages_per_sequence = pages, .table = arena.shuffled(2 * pages)},
        .sequences = 2,
        .context = 200,
        .window = 150};
    const Count keys = device.schedule_for(attention).block.columns;
    attention.schedule = Schedule{.block = {rows, keys}, .splits = rows == 32 ? 2 : 1};
    run_checked(device, attention, 12);
  }

  void attentions() {
    for (const Count rows : {16, 32, 64, 128}) {
      attention(Type::bf16, is_turing ? Type::fp16 : Type::bf16, 128, rows);
      attention(Type::fp16, Type::int8, 48, rows);
    }
    attention(Type::fp32, Type::fp16, 24, 64);
    for (const Count rows : {16, 32, 64}) attention(Type::fp32, Type::fp32, 20, rows);
    attention(Type::bf16, Type::bf16, 256, 16);
  }

  void transpositions() {
    for (const Type type : {Type::fp32, Type::fp16}) {
      expect(kernels::Transposition{.input = arena.random(type, 72, 104),
                                    .result = arena.blank(type, 104, 72),
                                    .schedule = Schedule{.block = {32, 32}}});
    }
  }

  /// Of several spans each: in bf16 vectors, with parts of two widths, and into int8 with and without pages.
  void row_passes() {
    const auto any = [&](Count columns) { return arena.random(Type::bf16, 4, columns); };
    expect(RowPass{
        .input = any(4104), .result = any(4104), .addend = any(4104), .sum = any(4104), .factor = any(4104)});
    expect(RowPass{.input = any(4500),
                   .result = arena.blank(Type::fp32, 4, 4500),
                   .norm_weights = arena.random(Type::fp16, 1, 15),
                   .rotations = arena.random(Type::fp32, 3, 36)});
    Matrix steps = arena.blank(Type::int8, 4, 2345);
    steps.scale = 0.01F;
    expect(RowPass{.input = any(2345), .result = steps});
    Matrix cache = arena.blank(Type::int8, Count{8} * 23, 100);
    cache.scale = 0.01F;
    expect(RowPass{.input = any(2300),
                   .result = cache,
                   .append = RowPass::Append{{23, 2, true, 2, arena.shuffled(4)}, 2, 1}});
  }

  /// No GPU's shared memory holds these rows, so they are kept in the workspace.
  void long_softmax() {
    constexpr Count columns = 60'001;
    expect(RowPass{.input = arena.random(Type::fp32, 3, columns),
                   .result = arena.blank(Type::fp32, 3, columns),
                   .softmax = true});
  }

  /// The graph must go on using the workspace that it was recorded with, when a larger one has replaced it.
  void graph() {
    const auto argmax_of = [&](Count rows, Count columns) {
      return kernels::Argmax{arena.random(Type::fp32, rows, columns), arena.holding(std::vector(rows, -1))};
    };
    const kernels::Argmax argmax = argmax_of(2, 70'001);
    std::int32_t* const unset = arena.holding(std::vector(2, -1));
    const Bytes size{2 * sizeof(std::int32_t)};
    const kernels::Device::Work work = [&] { device.run(argmax); };
    work();
    const kernels::Device::Work recorded = device.record(work);
    expect(argmax_of(150, 3));
    device.run(kernels::Copy{argmax.result, unset, size});
    recorded();
    check(device, argmax);
  }
};

}  // namespace

std::vector<Task> tile_tasks(kernels::Device& device, const Properties& gpu) {
  std::vector<Task> tasks;
  for (const auto& [name, run] :
       {std::pair("graph", &TileChecks::graph), std::pair("gemv, long rows", &TileChecks::gemvs),
        std::pair("gemm, each tile", &TileChecks::gemms),
        std::pair("attention, each tile", &TileChecks::attentions),
        std::pair("transpose, small tile", &TileChecks::transpositions),
        std::pair("row pass, spans", &TileChecks::row_passes),
        std::pair("row pass, beyond shared memory", &TileChecks::long_softmax)}) {
    tasks.push_back({name, [&device, is_turing = gpu.major < 8, run = run] {
                       TileChecks checks{device, is_turing};
                       (checks.*run)();
                     }});
  }
  return tasks;
}

}  // namespace tierline::gpu
