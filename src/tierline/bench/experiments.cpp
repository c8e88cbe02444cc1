#include <bit>
#include <cmath>

#include <fmt/core.h>

#include "tierline/bench/experiment.hpp"
#include "tierline/kernels/naive_attention.hpp"

namespace tierline::bench {
namespace {

using kernels::Arena;
using kernels::Matrix;
using kernels::Product;
using kernels::RowPass;
using kernels::Type;

// The sizes of an 8B Llama.
constexpr Count stream_width = 4096;
constexpr Count head_width = 128;

bool on_gpu(const Testbed& testbed) { return testbed.device.traits().is_gpu; }

/// How many items of `each` bytes it takes to be past the caches, as a power of two.
Count past_caches(const Testbed& testbed, Bytes each) {
  const Bytes enough = std::max(cache_size(testbed.machine) * 4, Bytes{Count{128} << 20U});
  return static_cast<Count>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(enough.value, each.value))));
}

Numerics numerics_for(const Testbed& testbed, std::string_view weights, std::optional<Format> cache = {}) {
  return choose_numerics(choose_storage({}, parse_weight_scheme(weights), cache), testbed.machine);
}

Type known_type(const Format& format) { return type_of(format).value_or(Type::fp32); }

Variant product_variant(std::string name, const GemmShape& shape, const Numerics& numerics,
                        Product::Method method = Product::Method::fastest,
                        std::optional<Schedule> schedule = {}) {
  const auto prepare = [=](Arena& arena) {
    const Type plain = known_type(numerics.storage.plain);
    const Product product{
        .input = arena.random(plain, shape.m, shape.k),
        .weights = arena.random(known_type(numerics.storage.matrices.format), shape.n, shape.k),
        .result = arena.blank(plain, shape.m, shape.n),
        .method = method,
        .schedule = schedule};
    if (!numerics.matrices.inputs) return Launches{{product}};
    const RowPass quantize{product.input, arena.blank(Type::q8_1, shape.m, shape.k)};
    Product of_integers = product;
    of_integers.input = quantize.result;
    return Launches{{quantize, of_integers}};
  };
  return {std::move(name), lower_gemm(shape, numerics), prepare};
}

Design tiling(const Testbed& testbed, Count side) {
  using enum Product::Method;
  const GemmShape shape{side, side, side};
  const Numerics fp32 = numerics_for(testbed, "fp32");
  Design design{.work = fmt::format("a product of {0} x {0} fp32 matrices", display(side)),
                .variants = {product_variant("naive", shape, fp32, naive)},
                .is_tiled = true};
  for (const Count tile : on_gpu(testbed) ? std::array<Count, 2>{16, 32} : std::array<Count, 2>{64, 256})
    design.variants.push_back(
        product_variant(fmt::format("tiled-{}", tile), shape, fp32, tiled, Schedule{{tile, tile}}));
  design.variants.push_back(product_variant("registers", shape, fp32, registers));
  if (on_gpu(testbed))
    design.variants.push_back(
        product_variant("tensor-cores-fp16", shape, numerics_for(testbed, "fp16"), tensor_cores));
  return design;
}

Design batch(const Testbed& testbed, Count rows) {
  Design design{
      .work = fmt::format("tokens through a {} x {} bf16 weight", display(rows), display(stream_width)),
      .item = "token"};
  for (Count tokens = 1; tokens <= (on_gpu(testbed) ? 2048 : 256); tokens *= 2) {
    design.variants.push_back(product_variant(fmt::format("batch-{}", tokens), {tokens, rows, stream_width},
                                              numerics_for(testbed, "bf16")));
    design.variants.back().items = tokens;
  }
  return design;
}

Design quantization(const Testbed& testbed, Count rows) {
  Design design{.work =
                    fmt::format("one token through a {} x {} weight", display(rows), display(stream_width))};
  for (const char* format : {"fp32", "bf16", "fp16", "q8_0", "q6_k", "q4_0"})
    design.variants.push_back(
        product_variant(format, {1, rows, stream_width}, numerics_for(testbed, format)));
  return design;
}

/// Zero `page_tokens` gives each sequence one run of memory; pages are dealt out at random.
kernels::Attention attention_on(Arena& arena, const AttentionShape& shape, const Storage& storage,
                                Count page_tokens, bool is_head_major) {
  kernels::Paging paging{shape.kv_heads, page_tokens > 0 ? page_tokens : shape.context, is_head_major};
  paging.pages_per_sequence = ceil_div(shape.context, paging.page_tokens);
  if (page_tokens > 0) paging.table = arena.shuffled(shape.batch * paging.pages_per_sequence);
  const Count entries = shape.batch * paging.pages_per_sequence * paging.page_tokens * shape.kv_heads;
  const Type plain = known_type(storage.plain);
  return {.queries = arena.random(plain, shape.batch * shape.queries, shape.heads * shape.head_dim, 3),
          .keys = arena.random(known_type(storage.kv), entries, shape.head_dim),
          .values = arena.random(known_type(storage.kv), entries, shape.head_dim),
          .result = arena.blank(plain, shape.batch * shape.queries, shape.heads * shape.head_dim),
          .paging = paging,
          .sequences = shape.batch,
          .context = shape.context};
}

Design attention(const Testbed& testbed, Count tokens) {
  const AttentionShape shape{
      .queries = tokens, .context = tokens, .heads = 8, .kv_heads = 8, .head_dim = head_width};
  const Format format = on_gpu(testbed) ? formats::fp16 : formats::fp32;
  const Numerics numerics = numerics_for(testbed, format.name, format);
  Design design{.work = fmt::format("causal attention over {}, 8 heads of {}, {}", count_of(tokens, "token"),
                                    head_width, format.name),
                .is_tiled = true};
  for (const AttentionKernel kernel : {AttentionKernel::naive, AttentionKernel::flash}) {
    const auto prepare = [=](Arena& arena) {
      const kernels::Attention whole = attention_on(arena, shape, numerics.storage, 0, true);
      return kernel == AttentionKernel::flash ? Launches{{whole}}
                                              : Launches{naive_attention(whole, arena), whole};
    };
    design.variants.push_back(
        {std::string(name_of(kernel)), lower_attention(shape, numerics, kernel), prepare});
  }
  return design;
}

constexpr AttentionShape decoding{.batch = 8, .heads = 32, .kv_heads = 8, .head_dim = head_width};

Design kv_layout(const Testbed& testbed, Count context) {
  AttentionShape shape = decoding;
  shape.context = context;
  Design design{.work = fmt::format("decode attention, {} sequences of {}, {}/{} heads of {}", shape.batch,
                                    count_of(context, "token"), shape.heads, shape.kv_heads, shape.head_dim)};
  const auto add = [&](const char* name, const Format& cache, Count page_tokens, bool is_head_major) {
    const Numerics numerics = numerics_for(testbed, "bf16", cache);
    design.variants.push_back(
        {name, lower_attention(shape, numerics, AttentionKernel::flash), [=](Arena& arena) {
           return Launches{{attention_on(arena, shape, numerics.storage, page_tokens, is_head_major)}};
         }});
  };
  add("by-token", formats::bf16, 0, false);
  add("by-head", formats::bf16, 0, true);
  add("pages-1", formats::bf16, 1, true);
  add("pages-16", formats::bf16, 16, true);
  add("pages-256", formats::bf16, 256, true);
  add("pages-16-int8", formats::int8, 16, true);
  return design;
}

/// The stages of two element-wise operators, each added to a pass by a function.
struct Chain {
  const char* name;
  OperatorPair priced;
  std::function<void(RowPass&, Arena&)> first;
  std::function<void(RowPass&, Arena&)> second;
};

Launches chain_on(Arena& arena, const Chain& chain, Count rows, Fusion fusion) {
  const auto blank = [&] { return arena.blank(Type::fp32, rows, stream_width); };
  RowPass pass{arena.random(Type::fp32, rows, stream_width, 4), blank()};
  chain.first(pass, arena);
  Launches launches;
  if (fusion == Fusion::none) {
    launches.timed.emplace_back(pass);
    pass = {pass.result, blank()};
  } else if (chain.priced.keeps_first) {
    pass.sum = blank();
  }
  chain.second(pass, arena);
  launches.timed.emplace_back(pass);
  return launches;
}

Design fusion(const Testbed& /*testbed*/, Count rows) {
  const auto operand = [rows](Arena& arena) { return arena.random(Type::fp32, rows, stream_width); };
  const auto norm = [](Count width) {
    return [width](RowPass& pass, Arena& arena) { pass.norm_weights = arena.random(Type::fp32, 1, width); };
  };
  namespace flops = vector_flops;
  const std::array<Chain, 4> chains{{
      {"residual-norm",
       {2, flops::add, flops::rms_norm, true},
       [=](RowPass& pass, Arena& arena) { pass.addend = operand(arena); },
       norm(stream_width)},
      {"silu-up",
       {1, flops::activation, flops::gated_activation - flops::activation, false, true},
       [](RowPass& pass, Arena& /*arena*/) { pass.silu = true; },
       [=](RowPass& pass, Arena& arena) { pass.factor = operand(arena); }},
      {"norm-rope",
       {1, flops::rms_norm, flops::rope},
       norm(head_width),
       [](RowPass& pass, Arena& arena) { pass.rotations = arena.random(Type::fp32, 16, head_width); }},
      {"scale-softmax",
       {1, flops::convert, flops::softmax},
       [](RowPass& pass, Arena& /*arena*/) { pass.scale = 0.5F; },
       [](RowPass& pass, Arena& /*arena*/) { pass.softmax = true; }},
  }};
  Design design{.work = fmt::format("pairs of element-wise operators on {} x {} fp32", display(rows),
                                    display(stream_width))};
  for (const Chain& chain : chains) {
    for (const Fusion each : {Fusion::none, Fusion::full}) {
      design.variants.push_back({fmt::format("{}-{}", chain.name, each == Fusion::full ? "fused" : "unfused"),
                                 lower_pair({rows, stream_width, formats::fp32}, chain.priced, each),
                                 [=](Arena& arena) { return chain_on(arena, chain, rows, each); }});
      design.variants.back().group = chain.name;
    }
  }
  return design;
}

Design transpose(const Testbed& /*testbed*/, Count side) {
  using enum kernels::Transposition::Method;
  const MatrixShape shape{side, side, formats::fp32};
  Design design{.work = fmt::format("transposing {0} x {0} fp32", display(side)),
                .is_tiled = true,
                .yardstick = "copy"};
  for (const auto& [name, method] : {std::pair{"naive", naive}, {"tiled", tiled}, {"padded", padded}}) {
    design.variants.push_back({name, lower_transpose(shape), [side, method = method](Arena& arena) {
                                 return Launches{
                                     {kernels::Transposition{arena.random(Type::fp32, side, side),
                                                             arena.blank(Type::fp32, side, side), method}}};
                               }});
  }
  design.variants.push_back({"copy", lower_elementwise(shape, {.inputs = 1}), [=](Arena& arena) {
                               return Launches{{kernels::Copy{arena.blank(Type::fp32, side, side).data,
                                                              arena.random(Type::fp32, side, side).data,
                                                              stored_size(shape.format, side, side)}}};
                             }});
  return design;
}

constexpr Count widest_stride = 256;

/// A gather is the transposition of one column.
Design stride(const Testbed& testbed, Count numbers) {
  const Bytes span = stored_size(formats::fp32, numbers, 1);
  Design design{.work = fmt::format("gathering fp32 numbers at a stride in bytes, from {}", display(span)),
                .item = "number"};
  for (Count apart = 1; apart <= widest_stride; apart *= 2) {
    const Count rows = numbers / apart;
    const auto prepare = [=](Arena& arena) {
      Matrix column = arena.random(Type::fp32, ceil_div(numbers, widest_stride), widest_stride);
      column = {column.data, Type::fp32, rows, 1, row_bytes(Type::fp32, apart)};
      return Launches{{kernels::Transposition{column, arena.blank(Type::fp32, 1, rows),
                                              kernels::Transposition::Method::naive}}};
    };
    const SingleOperator priced = lower_gather({rows, apart, formats::fp32}, testbed.device.traits().granule);
    design.variants.push_back({fmt::format("stride-{}", row_bytes(Type::fp32, apart)), priced, prepare, rows,
                               span - stored_size(priced.program.tensors.front(), priced.step)});
  }
  return design;
}

/// The usual size of an experiment whose smallest variant has so many `numbers` for each unit of size.
auto enough_of(Type type, Count numbers) {
  return
      [each = Bytes{row_bytes(type, numbers)}](const Testbed& testbed) { return past_caches(testbed, each); };
}

Count usual_side(const Testbed& testbed) {
  const auto numbers = static_cast<double>(enough_of(Type::fp32, 1)(testbed));
  return std::max<Count>(8192,
                         static_cast<Count>(std::bit_floor(static_cast<std::uint64_t>(std::sqrt(numbers)))));
}

}  // namespace

std::span<const Experiment> experiments() {
  constexpr const char* weight_rows = "Rows of the weight (default: enough to be past the caches)";
  static const std::vector<Experiment> all{
      {"tiling", "A matrix product: naive, in cache tiles and in register tiles",
       "The matrices' side (default: 1024, on a GPU 4096)", 1,
       [](const Testbed& testbed) { return on_gpu(testbed) ? 4096 : 1024; }, tiling},
      {"attention", "Attention that stores its scores, and FlashAttention", "Tokens (default: 2048)", 1,
       [](const Testbed& /*testbed*/) { return 2048; }, attention},
      {"fusion", "Norm, SiLU, rotary embedding and softmax, in one pass and in two",
       "Rows (default: enough to be past the caches)", 1, enough_of(Type::fp32, stream_width), fusion},
      {"transpose", "A transposition: naive, tiled and padded, beside a copy",
       "The matrix's side (default: 8192, or more to be past the caches)", 1, usual_side, transpose},
      {"stride", "Reads that use only a part of each line",
       "Numbers in the array (default: enough to be past the caches)", widest_stride,
       enough_of(Type::fp16, 1), stride},
      {"kv-layout", "Decode attention over a cache by token, by head, in pages and in int8",
       "Tokens in each sequence (default: enough to be past the caches)", 1,
       enough_of(Type::int8, 2 * decoding.batch * decoding.kv_heads * decoding.head_dim), kv_layout},
      {"batch", "From GEMV to GEMM, across the ridge", weight_rows, 1, enough_of(Type::bf16, stream_width),
       batch},
      {"quantization", "One token through weights of each format", weight_rows, 1,
       enough_of(Type::q4_0, stream_width), quantization}};
  return all;
}

}  // namespace tierline::bench
