#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/report/operator_report.hpp"

namespace tierline::cli {
namespace {

constexpr Count longest_chain = 1024;

/// Reads an operator's flags into a question, and records each among its resolved inputs.
struct Reader {
  const Arguments& arguments;
  OperatorQuestion& question;

  void record(const std::string& flag, Value value) const {
    std::string key = flag.substr(2);
    std::ranges::replace(key, '-', '_');
    add_field(question.inputs, key, "", std::move(value));
  }

  [[nodiscard]] Count count(const std::string& flag, Count fallback = 1, Count most = limits::width) const {
    const Count value = arguments.count(flag, most).value_or(fallback);
    record(flag, value);
    return value;
  }

  [[nodiscard]] Tile tile(Tile fallback) const {
    const Tile value = read_tile(arguments, limits::width).value_or(fallback);
    record("--tile", fmt::format("{}x{}", value.rows, value.columns));
    return value;
  }

  /// `reduction` is the length of the sum that the splits share.
  [[nodiscard]] Schedule schedule(Schedule base, Count reduction) const {
    base.block = tile(base.block);
    base.splits = count("--splits", 1, reduction);
    return base;
  }

  /// For operators without weights, --weights is the type of the activations.
  [[nodiscard]] Format activations() const {
    const Storage& storage = question.numerics.storage;
    if (storage.matrices.format == storage.plain) return storage.plain;
    throw InputError(
        fmt::format("--weights {}: this operator has no matrix to quantize", storage.weights.name),
        "use fp32, bf16 or fp16");
  }

  [[nodiscard]] MatrixShape matrix(std::string_view name) const {
    const MatrixShape shape{count("--rows"), count("--cols"), activations()};
    question.description = fmt::format("{} of {} x {} ({})", name, display(shape.rows),
                                       display(shape.columns), shape.format.name);
    return shape;
  }
};

SingleOperator read_gemm(const Reader& read) {
  const GemmShape shape{read.count("--m"), read.count("--n"), read.count("--k")};
  const Numerics& numerics = read.question.numerics;
  read.question.description =
      fmt::format("GEMM of {} through a {} x {} weight ({})", count_of(shape.m, "token"), display(shape.n),
                  display(shape.k), numerics.storage.weights.name);
  return lower_gemm(shape, numerics, read.schedule({}, shape.k));
}

SingleOperator read_attention_operator(const Reader& read) {
  AttentionShape shape{.batch = read.count("--batch", 1, limits::sequences),
                       .queries = read.count("--queries")};
  shape.context = read.count("--context", shape.queries);
  shape.heads = read.count("--heads", 1, limits::devices);
  shape.kv_heads = read.count("--kv-heads", shape.heads);
  shape.head_dim = read.count("--head-dim");
  if (read.arguments.has("--window")) shape.window = read.count("--window");
  shape.mask = read.arguments.choice<Mask>("--mask").value_or(Mask::causal);
  const AttentionKernel kernel = read_attention(read.arguments);
  const Numerics& numerics = read.question.numerics;
  read.record("--mask", name_value(shape.mask));
  read.record("--attention", name_value(kernel));
  read.record("--kv", std::string(numerics.storage.kv.name));
  read.question.description =
      fmt::format("{}{} attention, batch {}, {} x {} tokens, {}/{} heads of {} ({}, {} cache)",
                  capitalized(std::string(name_of(kernel))), shape.mask == Mask::causal ? " causal" : "",
                  display(shape.batch), display(shape.queries), display(shape.context), shape.heads,
                  shape.kv_heads, shape.head_dim, read.activations().name, numerics.storage.kv.name);
  return lower_attention(shape, numerics, kernel, read.schedule(attention_schedule, shape.context));
}

SingleOperator read_moe(const Reader& read) {
  const MoeShape shape{read.count("--tokens"), read.count("--hidden"), read.count("--intermediate"),
                       read.count("--experts", 1, limits::devices), read.count("--top-k")};
  const Count split = read.count("--tp", 1, limits::devices);
  const Count parts = read.count("--ep", 1, limits::devices / split);
  const Plan plan{.numerics = read.question.numerics,
                  .parallel = {.tensor = split * parts, .expert = parts},
                  .routing = read_routing(read.arguments)};
  read.record("--routing", name_of(plan.routing));
  read.question.description = fmt::format(
      "{} through {} of {} experts, {} x {} ({}){}", count_of(shape.tokens, "token"), shape.top_k,
      shape.experts, display(shape.hidden), display(shape.intermediate), plan.numerics.storage.weights.name,
      split * parts > 1 ? fmt::format(", the busiest of {} ranks,", split * parts) : "");
  return lower_moe(shape, plan);
}

SingleOperator read_elementwise(const Reader& read) {
  const ElementwiseChain chain{read.count("--inputs", 2, longest_chain),
                               read.count("--chain", 1, longest_chain), read_fusion(read.arguments)};
  read.record("--fusion", name_value(chain.fusion));
  const std::string name = chain.length == 1
                               ? "Element-wise operator"
                               : fmt::format("{} {} element-wise operators", chain.length,
                                             chain.fusion == Fusion::full ? "fused" : "unfused");
  return lower_elementwise(read.matrix(name), chain);
}

SingleOperator read_transpose(const Reader& read) {
  const MatrixShape shape = read.matrix("Transpose");
  return lower_transpose(shape, {.block = read.tile(transpose_schedule.block)});
}

Parameter required(std::string name, std::string help) {
  return {std::move(name), "N", std::move(help), Parameter::Arity::required};
}

Parameter type_flag() {
  return {"--weights", "FORMAT", "The type of its numbers: fp32 bf16 fp16 (default: bf16)"};
}

Parameter splits_flag() {
  return {"--splits", "N", "Parts of the sum, each writing the result (default: 1)"};
}

/// The flags of an operator on one matrix, then `more`.
std::vector<Parameter> matrix_flags(const std::vector<Parameter>& more = {}) {
  std::vector<Parameter> flags{required("--rows", "Rows, such as tokens"),
                               required("--cols", "Elements in a row"), type_flag()};
  flags.insert(flags.end(), more.begin(), more.end());
  return flags;
}

Command op_command(const std::string& name, std::string summary, std::vector<Parameter> parameters,
                   const std::string& example, const std::function<SingleOperator(const Reader&)>& read) {
  parameters.insert(parameters.end(), {device_flag(), set_flag(), engine_flag(), calibration_flag(),
                                       overlap_flag(), by_flag(Grouping::tensor), tier_flag()});
  const auto run = [name, read](const Arguments& arguments) {
    OperatorQuestion question{
        .name = name,
        .machine = read_machine(arguments, arguments.text("--device")),
        .overlap = read_overlap(arguments),
        .breakdown = read_breakdown(arguments, Grouping::tensor),
        .engine = arguments.parsed("--engine", [](const std::string& text) { return parse_release(text); }),
        .calibration = read_calibration(arguments)};
    // How llama.cpp stores a matrix depends on the length of its rows.
    const Model alone{
        .hidden = arguments.count(arguments.has("--k") ? "--k" : "--hidden", limits::width).value_or(1)};
    const Storage storage = choose_storage(alone, read_weights(arguments), read_kv(arguments));
    question.numerics = choose_numerics(storage, question.machine);
    add_field(question.inputs, "weights", "", std::string(storage.weights.name));
    question.op = read(Reader{arguments, question});
    return Outcome{operator_report(question)};
  };
  return {"op " + name,
          std::move(summary),
          std::move(parameters),
          {fmt::format("op {} {} --device h100-sxm", name, example)},
          run};
}

Command collective_command(Collective::Kind kind, std::string summary, const char* bytes_help) {
  std::vector<Parameter> flags{required("--ranks", "Devices that take part"),
                               {"--bytes", "SIZE", bytes_help, Parameter::Arity::required}};
  for (const Parameter& flag : interconnect_flags()) flags.push_back(flag);
  const auto read_collective = [kind](const Reader& read) {
    const Count ranks = read.arguments.count("--ranks", limits::devices, 2).value_or(2);
    // Benchmarks of collectives give plain numbers of bytes.
    const Bytes size = within("--bytes", [&] {
      const std::string text = read.arguments.text("--bytes");
      return text.find_first_of("bB") == std::string::npos ? Bytes{parse_count(text, 1, max_count)}
                                                           : parse_size(text);
    });
    const Topology& topology = read.question.machine.topology;
    read.record("--ranks", ranks);
    read.record("--bytes", size);
    read.record("--devices-per-host", topology.devices_per_host);
    read.record("--topology", topology_name(read.question.machine));
    read.record("--host-staging", topology.host_staging);
    read.question.description = fmt::format("{} of {} over {} ranks", capitalized(std::string(name_of(kind))),
                                            display(size), display(ranks));
    return lower_collective({kind, ranks}, size);
  };
  return op_command(std::string(name_of(kind)), std::move(summary), flags, "--ranks 8 --bytes 64MiB",
                    read_collective);
}

}  // namespace

std::vector<Command> op_commands() {
  using enum Collective::Kind;
  return {
      {.name = "op",
       .summary = "What one operator costs",
       .examples = {"op gemm --m 1 --n 4096 --k 4096 --device h100-sxm"}},
      op_command("gemm", "Tokens times a weight matrix",
                 {required("--m", "Tokens"),
                  required("--n", "Outputs: rows of the weight"),
                  required("--k", "Inputs: columns of the weight"),
                  weights_flag("bf16"),
                  {"--tile", "MxN", "Outputs that a block computes (default: 128x128)"},
                  splits_flag()},
                 "--m 256 --n 4096 --k 4096 --weights fp8", read_gemm),
      op_command("attention", "One layer's attention",
                 {{"--batch", "N", "Sequences (default: 1)"},
                  required("--queries", "New tokens in each"),
                  {"--context", "N", "Keys in each, the queries' own included (default: --queries)"},
                  required("--heads", "Query heads"),
                  {"--kv-heads", "N", "Key and value heads (default: --heads)"},
                  required("--head-dim", "Elements in a head"),
                  {"--mask", "causal|none", "Whether a query sees later keys (default: causal)"},
                  {"--window", "N", "Keys that a query sees at most"},
                  attention_flag(),
                  type_flag(),
                  kv_flag(),
                  {"--tile", "N", "Queries that a block holds (default: 128)"},
                  splits_flag()},
                 "--batch 32 --queries 1 --context 8k --heads 32 --kv-heads 8 --head-dim 128",
                 read_attention_operator),
      op_command("moe", "One layer's routed experts",
                 {required("--tokens", "Tokens in the step"),
                  required("--hidden", "Width of a token"),
                  required("--intermediate", "Width of a gated expert"),
                  required("--experts", "Experts in the layer"),
                  required("--top-k", "Experts for each token"),
                  weights_flag("bf16"),
                  {"--tp", "N", "Ranks that each expert is split over (default: 1)"},
                  {"--ep", "N", "Groups of such ranks, with different experts (default: 1)"},
                  routing_flag()},
                 "--tokens 32 --hidden 2048 --intermediate 768 --experts 128 --top-k 8", read_moe),
      op_command("elementwise", "Element-wise operators, alone or in a chain",
                 matrix_flags({{"--inputs", "N", "Tensors that the first one reads (default: 2)"},
                               {"--chain", "N", "Operators, each feeding the next (default: 1)"},
                               fusion_flag()}),
                 "--rows 16k --cols 4096 --inputs 1 --chain 4 --fusion none", read_elementwise),
      op_command("norm", "An RMS norm of each row", matrix_flags(), "--rows 8k --cols 4096",
                 [](const Reader& read) { return lower_norm(read.matrix("RMS norm")); }),
      op_command("softmax", "A softmax of each row", matrix_flags(), "--rows 32 --cols 128256 --weights fp32",
                 [](const Reader& read) { return lower_softmax(read.matrix("Softmax")); }),
      op_command("transpose", "A copy into the other layout",
                 matrix_flags({{"--tile", "N", "Side of a tile; 1 is the naive kernel (default: 32)"}}),
                 "--rows 4096 --cols 4096 --weights fp32 --tile 1 --tier l2", read_transpose),
      collective_command(all_reduce, "A sum over ranks, left on each", "The buffer on each rank"),
      collective_command(all_gather, "Each rank's part, joined on all", "The joined buffer"),
      collective_command(reduce_scatter, "A sum over ranks, a part left on each", "The whole buffer"),
      collective_command(all_to_all, "A part from each rank to each other",
                         "All the parts that one rank has"),
  };
}

}  // namespace tierline::cli
