#include "tierline/kernels/conformance.hpp"

#include <cmath>

#include "tierline/kernels/arena.hpp"
#include "tierline/kernels/naive_attention.hpp"
#include "tierline/kernels/reference.hpp"

namespace tierline::kernels {
namespace {

constexpr std::array float_types{Type::fp32, Type::bf16, Type::fp16};

struct ProductCase {
  Type input = Type::fp32;
  Type weights = Type::fp32;
  Count m = 1;
  Count n = 1;
  Count k = 1;  ///< rounded up to whole blocks
  bool has_extras = false;
  Product::Method method = Product::Method::fastest;
};

struct AttentionCase {
  Count sequences = 1;
  Count tokens = 1;
  Count context = 1;
  Count heads = 1;
  Count kv_heads = 1;
  Count head_size = 64;
  Count page_tokens = 0;  ///< zero for no table
  bool is_head_major = true;
  bool is_causal = true;
  Count window = 0;
  bool is_ragged = false;
  Count splits = 0;  ///< zero for the device's choice
};

/// One task's operands and checks.
struct Conformance {
  Device& device;
  Arena arena{device};

  void expect(const Launch& launch) const { run_checked(device, launch); }

  /// The same with a gap between its rows, and a first row that is aligned for its type and no more.
  static Matrix inner(const Matrix& matrix) {
    const Count block = numbers_in_block(matrix.type);
    return part_of(matrix, {0, matrix.rows}, {block, matrix.columns});
  }

  void product(const ProductCase& of) {
    const Count k = round_up(of.k, numbers_in_block(of.weights));
    const auto operand = [&](Type type, Count rows) {
      return of.has_extras ? inner(arena.random(type, rows, k + numbers_in_block(type)))
                           : arena.random(type, rows, k);
    };
    const Type plain = is_float(of.input) ? of.input : Type::fp16;
    Product product{operand(of.input, of.m), operand(of.weights, of.n), arena.blank(Type::fp32, of.m, of.n)};
    product.method = of.method;
    if (of.has_extras) {
      product.result = inner(arena.blank(plain, of.m, of.n + 1));
      product.bias = arena.random(Type::fp32, 1, of.n);
      product.residual = arena.random(plain, of.m, of.n);
      expect(product);
      product.gate = operand(of.weights, of.n);
      product.gate_bias = arena.random(plain, 1, of.n);
    }
    expect(product);
  }

  /// Against weights in blocks, both as floats and as integers.
  void products(ProductCase of) {
    of.input = is_float(of.weights) ? of.weights : Type::fp16;
    product(of);
    of.input = is_float(of.weights) ? Type::fp32 : Type::q8_1;
    if (of.weights != Type::fp32) product(of);
  }

  void gemv(Type weights) {
    products({.weights = weights, .n = 1, .k = 1});
    products({.weights = weights, .n = 37, .k = 1120});
    products({.weights = weights, .m = 2, .n = 70, .k = 512});
    products({.weights = weights, .m = 3, .n = 19, .k = 333, .has_extras = true});
    products({.weights = weights, .m = 7, .n = 9, .k = 96});
  }

  void gemm(Type weights, Product::Method method) {
    products({.weights = weights, .m = 41, .n = 77, .k = 67, .has_extras = true, .method = method});
    products({.weights = weights, .m = 131, .n = 17, .k = 64, .method = method});
    products({.weights = weights, .m = 17, .n = 133, .k = 552, .method = method});
  }

  Attention attention_of(const AttentionCase& of, Type cache) {
    Paging paging{of.kv_heads, of.page_tokens > 0 ? of.page_tokens : of.context + 3, of.is_head_major};
    paging.pages_per_sequence = ceil_div(of.context, paging.page_tokens);
    const Count pages = of.sequences * paging.pages_per_sequence;
    if (of.page_tokens > 0) paging.table = arena.shuffled(pages);
    const Type plain = is_float(cache) ? cache : Type::bf16;
    const Count entries = pages * paging.page_tokens * of.kv_heads;
    Attention attention{.queries = arena.random(plain, of.sequences * of.tokens, of.heads * of.head_size, 3),
                        .keys = arena.random(cache, entries, of.head_size, 2),
                        .values = arena.random(cache, entries, of.head_size),
                        .result = arena.blank(plain, of.sequences * of.tokens, of.heads * of.head_size),
                        .paging = paging,
                        .sequences = of.sequences,
                        .context = of.context,
                        .is_causal = of.is_causal,
                        .window = of.window};
    std::vector<std::int32_t> contexts;
    for (Count sequence = 0; of.is_ragged && sequence < of.sequences; ++sequence)
      contexts.push_back(
          static_cast<std::int32_t>(of.tokens + ((of.context - of.tokens) * sequence / (of.sequences - 1))));
    if (of.is_ragged) attention.contexts = arena.holding(contexts);
    if (of.splits == 0) return attention;
    Schedule schedule = device.schedule_for(attention);
    schedule.splits = of.splits;
    attention.schedule = schedule;
    return attention;
  }

  void flash(Type cache) {
    for (const AttentionCase& of :
         std::initializer_list<AttentionCase>{{.tokens = 131, .context = 131},
                                              {.sequences = 2,
                                               .tokens = 19,
                                               .context = 70,
                                               .heads = 3,
                                               .head_size = 128,
                                               .page_tokens = 16,
                                               .is_ragged = true},
                                              {.tokens = 70,
                                               .context = 150,
                                               .heads = 2,
                                               .kv_heads = 2,
                                               .head_size = 38,
                                               .is_head_major = false,
                                               .window = 21},
                                              {.tokens = 33, .context = 5, .heads = 2, .is_causal = false},
                                              {.tokens = 18, .context = 140, .head_size = 80, .splits = 3}})
      expect(attention_of(of, cache));
  }

  void decoding(Type cache) {
    for (const AttentionCase& of : std::initializer_list<AttentionCase>{
             {},
             {.sequences = 3,
              .context = 203,
              .heads = 8,
              .kv_heads = 2,
              .head_size = 128,
              .page_tokens = 16,
              .is_ragged = true,
              .splits = 3},
             {.sequences = 2,
              .context = 77,
              .heads = 14,
              .kv_heads = 2,
              .page_tokens = 5,
              .is_head_major = false},
             {.context = 300, .heads = 3, .kv_heads = 3, .head_size = 38, .window = 41, .splits = 64},
             {.tokens = 3, .context = 140, .heads = 2, .head_size = 96, .window = 130, .splits = 2}})
      expect(attention_of(of, cache));
  }

  void stored_scores() {
    for (const bool is_causal : {true, false}) {
      const Attention attention =
          attention_of({2, 21, 37, 4, 2, 24, 0, /*is_head_major=*/is_causal, is_causal}, Type::fp32);
      for (const Launch& launch : naive_attention(attention, arena)) expect(launch);
      check(device, attention);
    }
  }

  /// Scores of 0 and ln 3 in different blocks of keys, with values of 0 and 1, give 0.75. A kernel that
  /// normalizes each block alone gives 0.5. All other scores are so low that they count for nothing, and
  /// `shift`, which is added to every score, overflows an exponential that has had no maximum taken off.
  void online_softmax(Count tokens, Count splits, float shift) {
    constexpr Count context = 600;
    constexpr Count size = 64;
    std::vector<float> queries(tokens * size);
    std::vector<float> keys(context * size);
    std::vector<float> values(context * size);
    for (Count token = 0; token < tokens; ++token) queries[token * size] = 8;
    for (Count key = 0; key < context; ++key) keys[key * size] = shift - 200;
    keys.front() = shift;
    keys[(context - 1) * size] = shift + std::log(3.0F);
    values[(context - 1) * size] = 1;
    Attention attention{.queries = arena.holding(Type::fp32, tokens, queries),
                        .keys = arena.holding(Type::fp32, context, keys),
                        .values = arena.holding(Type::fp32, context, values),
                        .result = arena.blank(Type::fp32, tokens, size),
                        .paging = {.page_tokens = context},
                        .context = context,
                        .is_causal = false};
    Schedule schedule = device.schedule_for(attention);
    schedule.splits = splits;
    attention.schedule = schedule;
    device.run(attention);
    require_right(std::abs(download_row(device, attention.result, tokens - 1).front() - 0.75) < 1e-5,
                  "an online softmax");
  }

  void transposes(Transposition::Method method) {
    for (const Type type : {Type::fp32, Type::bf16}) {
      for (const auto& [rows, columns] : {Tile{1, 1}, Tile{64, 128}, Tile{301, 67}, Tile{45, 1}}) {
        expect(Transposition{arena.random(type, rows, columns), arena.blank(type, columns, rows), method});
        expect(Transposition{inner(arena.random(type, rows, columns + 1)),
                             inner(arena.blank(type, columns, rows + 1)), method});
      }
    }
  }

  void conversions() {
    for (const Type type : every<Type>) {
      const Count columns = round_up(77, numbers_in_block(type));
      expect(RowPass{arena.random(type, 5, columns), arena.blank(Type::fp32, 3, columns), arena.shuffled(5)});
      if (type > Type::int8 && type != Type::q8_1 && device.traits().is_gpu) continue;
      Matrix result = arena.blank(type, 3, columns);
      if (type == Type::int8) result.scale = 0.02F;  // which some numbers are too large for
      expect(RowPass{arena.random(Type::fp32, 3, columns, 3), result});
    }
  }

  void stages(Type type, Count rows, Count heads, Count size) {
    const Count columns = heads * size;
    const auto any = [&] { return arena.random(type, rows, columns, 4); };
    const auto fresh = [&] { return arena.blank(type, rows, columns); };
    const ConstMatrix weights = arena.random(Type::fp32, 1, size);
    const ConstMatrix rotations = arena.random(Type::fp32, 2, size);
    expect(RowPass{.input = any(), .result = fresh(), .addend = any()});
    expect(RowPass{.input = any(),
                   .result = fresh(),
                   .addend = any(),
                   .sum = fresh(),
                   .norm_weights = arena.random(type, 1, columns)});
    expect(RowPass{.input = any(), .result = fresh(), .scale = 40, .silu = true, .factor = any()});
    expect(RowPass{.input = any(), .result = fresh(), .rotations = rotations});
    expect(RowPass{
        .input = any(), .result = fresh(), .norm_weights = weights, .epsilon = 0.5F, .rotations = rotations});
    expect(RowPass{.input = any(), .result = fresh(), .softmax = true});
    expect(RowPass{.input = any(), .result = fresh(), .scale = 32, .softmax = true, .causal_columns = 1});
    if (columns % block_numbers == 0)
      expect(
          RowPass{.input = any(), .result = arena.blank(Type::q8_1, rows, columns), .norm_weights = weights});
    for (const bool is_head_major : {true, false}) {
      const Paging paging{heads, 2, is_head_major, rows, arena.shuffled(2 * rows)};
      expect(RowPass{.input = any(),
                     .result = arena.blank(type, 4 * rows * heads, size),
                     .rotations = rotations,
                     .append = RowPass::Append{paging, 2, 1}});
    }
  }

  void argmaxes() {
    for (const Count columns : {1, 37, 5003}) {
      const std::vector<std::int32_t> unset(3, -1);
      expect(Argmax{arena.random(Type::fp32, 3, columns), arena.holding(unset)});
      expect(Argmax{arena.holding(Type::fp32, 3, std::vector<float>(3 * columns, -2)), arena.holding(unset)});
    }
  }
};

}  // namespace

std::vector<Task> conformance_tasks(Device& device) {
  std::vector<Task> tasks;
  const auto add = [&](const std::string& name, const std::function<void(Conformance&)>& run) {
    tasks.push_back({name, [&device, run] {
                       Conformance conformance{device};
                       run(conformance);
                     }});
  };
  const auto named = [](const char* kernel, Type type) { return kernel + std::string(name_of(type)); };
  using enum Product::Method;
  for (const Type type : every_weight_type) {
    add(named("gemv, ", type), [=](Conformance& it) { it.gemv(type); });
    add(named("gemm, ", type), [=](Conformance& it) { it.gemm(type, fastest); });
  }
  add("gemm, naive", [](Conformance& it) { it.gemm(Type::fp32, naive); });
  add("gemm, tiled", [](Conformance& it) { it.gemm(Type::fp32, tiled); });
  add("gemm, registers", [](Conformance& it) { it.gemm(Type::bf16, registers); });
  if (device.traits().is_gpu)
    add("gemm, tensor cores", [](Conformance& it) { it.gemm(Type::fp16, tensor_cores); });

  for (const Type type : {Type::fp32, Type::bf16, Type::fp16, Type::int8}) {
    add(named("attention, flash, ", type), [=](Conformance& it) { it.flash(type); });
    add(named("attention, decode, ", type), [=](Conformance& it) { it.decoding(type); });
  }
  add("attention, naive", [](Conformance& it) { it.stored_scores(); });
  add("attention, online softmax", [](Conformance& it) {
    for (const Count tokens : {1, 40}) {
      it.online_softmax(tokens, 1, 0);
      it.online_softmax(tokens, 2, 100);
    }
  });

  add("transpose, naive", [](Conformance& it) { it.transposes(Transposition::Method::naive); });
  add("transpose, tiled", [](Conformance& it) { it.transposes(Transposition::Method::tiled); });
  add("transpose, padded", [](Conformance& it) { it.transposes(Transposition::Method::padded); });

  add("row pass, conversions", [](Conformance& it) { it.conversions(); });
  for (const Type type : float_types) {
    add(named("row pass, ", type), [=](Conformance& it) {
      it.stages(type, 6, 3, 22);
      it.stages(type, 2, 17, 128);
    });
  }
  add("row pass, long rows", [](Conformance& it) { it.stages(Type::bf16, 2, 231, 128); });
  add("argmax", [](Conformance& it) { it.argmaxes(); });
  return tasks;
}

}  // namespace tierline::kernels
