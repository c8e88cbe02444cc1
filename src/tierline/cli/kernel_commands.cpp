#include <algorithm>
#include <bit>
#include <numeric>

#include <fmt/core.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/report/calculator_reports.hpp"

namespace tierline::cli {
namespace {

constexpr Count farthest_byte = Count{1} << 40U;

/// A plain number of bytes, or a size with its unit.
Count read_bytes(const Arguments& arguments, const std::string& flag, Count fallback) {
  const auto parse = [](const std::string& text) {
    const bool has_unit = lower_case(text).ends_with('b');
    return has_unit ? require_range(parse_size(text).value, 0, farthest_byte)
                    : parse_count(text, 0, farthest_byte);
  };
  return arguments.parsed(flag, parse).value_or(fallback);
}

void refuse_beside(const Arguments& arguments, std::initializer_list<const char*> flags,
                   std::string_view other) {
  for (const char* flag : flags)
    refuse_if(arguments.has(flag), fmt::format("{} does not go with {}", flag, other),
              "leave one of them out");
}

Multiprocessor read_architecture(const Arguments& arguments) {
  if (const auto sm = arguments.parsed("--arch", parse_multiprocessor)) {
    refuse_beside(arguments, {"--device"}, "--arch");
    return *sm;
  }
  refuse_if(!arguments.has("--device"), "the architecture is missing",
            "add --arch sm_90, or --device h100-sxm");
  const Machine machine = load_device(arguments.text("--device"));
  const auto sm = find_multiprocessor(value_of(machine.compute_capability).value_or(""));
  if (!sm) throw InputError(machine.name + " has no known CUDA architecture", "name one of NVIDIA's GPUs");
  return *sm;
}

Outcome run_occupancy(const Arguments& arguments) {
  const auto percentage = [](std::string_view text) {
    return parse_count(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)), 0, 100);
  };
  return {occupancy_report(read_architecture(arguments),
                           {.threads = arguments.count("--threads", limits::width).value_or(1),
                            .registers = arguments.count("--registers", most_thread_registers, 0).value_or(0),
                            .shared = {read_bytes(arguments, "--shared", 0)},
                            .barriers = arguments.count("--barriers", 16, 0).value_or(1),
                            .carveout = arguments.parsed("--carveout", percentage)})};
}

void require_access_width(Count bytes, std::string_view what) {
  refuse_if(bytes > 2 * widest_access || !std::has_single_bit(static_cast<std::uint64_t>(bytes)),
            fmt::format("{}: a thread cannot take {} bytes in one access", what, bytes),
            "use 1, 2, 4, 8 or 16, or on Blackwell 32");
}

StridedAccess read_strided(const Arguments& arguments) {
  const Count bytes = read_bytes(arguments, "--bytes", 4);
  require_access_width(bytes, "--bytes");
  return {bytes, read_bytes(arguments, "--stride", bytes), read_bytes(arguments, "--offset", 0)};
}

/// As PyTorch prints them, with or without the brackets.
std::vector<Count> read_numbers(const Arguments& arguments, const std::string& flag, Count least) {
  const auto parse = [&](std::string text) {
    std::erase_if(text,
                  [](char letter) { return std::string_view("[]() ").find(letter) != std::string::npos; });
    if (text.ends_with(',')) text.pop_back();
    std::vector<Count> numbers;
    for (const std::string_view part : split(text, ','))
      numbers.push_back(parse_count(part, least, farthest_byte));
    return numbers;
  };
  return arguments.parsed(flag, parse).value_or(std::vector<Count>{});
}

std::vector<TensorWalk::Axis> read_tensor_axes(const Arguments& arguments) {
  const std::vector<Count> shape = read_numbers(arguments, "--shape", 1);
  std::vector<Count> strides = read_numbers(arguments, "--strides", 0);
  if (strides.empty()) {
    strides.resize(shape.size());
    std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), Count{1}, checked_multiply);
  }
  refuse_if(strides.size() != shape.size(),
            fmt::format("--shape has {} axes and --strides {}", shape.size(), strides.size()),
            "give a stride for each axis");
  std::vector<Count> in_order(shape.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  const std::vector<Count> order =
      arguments.has("--order") ? read_numbers(arguments, "--order", 0) : in_order;
  refuse_if(!std::ranges::is_permutation(order, in_order), "--order must name each axis once",
            fmt::format("list 0 to {}, with the fastest last", shape.size() - 1));
  std::vector<TensorWalk::Axis> axes;
  std::ranges::transform(order, std::back_inserter(axes),
                         [&](Count axis) { return TensorWalk::Axis{shape[axis], strides[axis]}; });
  return axes;
}

/// Of tokens (n), heads (h) and a head's elements (d), from the outermost.
enum class KvLayout : std::uint8_t { nhd, hnd, hdn };
constexpr auto names_of(KvLayout /*tag*/) { return make_names("nhd", "hnd", "hdn"); }

/// The keys of one head.
std::vector<TensorWalk::Axis> read_cache_axes(const Arguments& arguments, KvLayout layout) {
  const Count heads = arguments.count("--kv-heads", limits::devices).value_or(8);
  const Count width = arguments.count("--head-dim", limits::devices).value_or(128);
  const Count tokens = arguments.count("--context", limits::tokens).value_or(4096);
  const EnumMap<KvLayout, Count> token_strides{{heads * width, width, 1}};
  std::vector<TensorWalk::Axis> axes{{tokens, token_strides[layout]},
                                     {width, layout == KvLayout::hdn ? tokens : 1}};
  const auto parse_walk = [](std::string_view text) {
    return require_name(text, make_names("dim", "tokens"), "walk");
  };
  if (arguments.parsed("--walk", parse_walk) == 1U) std::ranges::reverse(axes);
  return axes;
}

Outcome run_access(const Arguments& arguments) {
  const auto layout = arguments.choice<KvLayout>("--kv-layout");
  const bool has_shape = arguments.has("--shape");
  for (const char* flag : {"--kv-heads", "--head-dim", "--context", "--walk"})
    refuse_if(!layout && arguments.has(flag), std::string(flag) + " describes a cache",
              "add --kv-layout nhd");
  for (const char* flag : {"--strides", "--order"})
    refuse_if(!has_shape && arguments.has(flag), std::string(flag) + " describes a tensor", "add --shape");
  if (!layout && !has_shape) {
    refuse_beside(arguments, {"--vector"}, "a plain stride, whose --bytes are all that a thread takes");
    return {access_report(read_strided(arguments))};
  }
  refuse_beside(arguments, {"--stride"}, "a tensor or a cache");
  if (layout) refuse_beside(arguments, {"--shape"}, "--kv-layout");
  const StridedAccess element = read_strided(arguments);
  const Count vector = arguments.count("--vector", 2 * widest_access).value_or(1);
  require_access_width(element.bytes * vector, "--vector");
  return {access_report(TensorWalk{layout ? read_cache_axes(arguments, *layout) : read_tensor_axes(arguments),
                                   element.bytes, vector, element.offset})};
}

Outcome run_banks(const Arguments& arguments) {
  const StridedAccess access = read_strided(arguments);
  refuse_if(
      access.bytes > widest_access || access.stride % access.bytes != 0 || access.offset % access.bytes != 0,
      "shared memory takes aligned accesses of at most 16 bytes",
      "make --stride and --offset multiples of --bytes");
  return {bank_report(access)};
}

std::variant<GemmShape, AttentionShape> read_tiled_shape(const Arguments& arguments) {
  const auto size = [&](const char* flag, Count most = limits::width) {
    const auto count = arguments.count(flag, most);
    if (count) return *count;
    throw InputError(std::string(flag) + " is missing",
                     "give --m, --n and --k for a GEMM, or --queries and --head-dim for attention");
  };
  if (!arguments.has("--queries")) {
    const GemmShape shape{size("--m"), size("--n"), size("--k")};
    refuse_beside(arguments, {"--batch", "--context", "--heads", "--head-dim", "--mask"}, "a GEMM");
    return shape;
  }
  refuse_beside(arguments, {"--m", "--n", "--k"}, "attention");
  const Count heads = arguments.count("--heads", limits::devices).value_or(32);
  return AttentionShape{.batch = arguments.count("--batch", limits::sequences).value_or(1),
                        .queries = size("--queries"),
                        .context = size(arguments.has("--context") ? "--context" : "--queries"),
                        .heads = heads,
                        .kv_heads = heads,
                        .head_dim = size("--head-dim", limits::devices),
                        .mask = arguments.choice<Mask>("--mask").value_or(Mask::causal)};
}

Outcome run_tile(const Arguments& arguments) {
  const Machine machine = read_machine(arguments, arguments.text("--device"));
  const auto shape = read_tiled_shape(arguments);
  const auto tile = read_tile(arguments, limits::devices);
  const auto stages = arguments.count("--stages", 16);
  const Storage storage = choose_storage(Model{.hidden = 1}, read_weights(arguments), {});
  const bool is_gemm = std::holds_alternative<GemmShape>(shape);
  refuse_if(
      storage.matrices.format != storage.plain && (!is_gemm || storage.weights.name != formats::fp8.name),
      fmt::format("--weights {}: tiles are sized for operands of one type", storage.weights.name),
      "use fp32, bf16 or fp16, or for a GEMM fp8");
  return {tile_report({machine, choose_numerics(storage, machine), shape, tile, stages})};
}

}  // namespace

std::vector<Command> kernel_commands() {
  using enum Parameter::Arity;
  const Parameter stride{"--stride", "BYTES", "From one thread's address to the next (default: --bytes)"};
  const Parameter offset{"--offset", "BYTES", "Of the first, from an aligned base (default: 0)"};
  return {
      {.name = "kernel",
       .summary = "How a CUDA kernel would use the chip, before any profile exists",
       .examples = {"kernel occupancy --arch sm_90 --threads 256 --registers 96"}},
      {.name = "kernel occupancy",
       .summary = "The blocks that an SM holds, what limits them, and the next cliff",
       .parameters = {{"--arch", "ARCH", "sm_90, 8.6, ..."},
                      {"--device", "DEVICE", "Or take it from this device"},
                      {"--threads", "N", "In a block", required},
                      {"--registers", "N", "Of a thread, as ptxas -v prints them", required},
                      {"--shared", "BYTES", "Static and dynamic shared memory of a block (default: 0)"},
                      {"--carveout", "PERCENT", "Of shared memory to prefer over L1 (default: 100)"},
                      {"--barriers", "N", "That a block uses (default: 1)"}},
       .examples =
           {"kernel occupancy --arch sm_90 --threads 256 --registers 33 --shared 24KiB",
            "kernel occupancy --device rtx-4090 --threads 128 --registers 64 --shared 8192 --carveout 25"},
       .run = run_occupancy},
      {.name = "kernel access",
       .summary = "The sectors and lines that a warp's load or store touches",
       .parameters = {{"--bytes", "BYTES", "That a thread takes; of a tensor, an element's", required},
                      stride,
                      offset,
                      {"--vector", "N", "Neighbouring elements of a tensor that a thread takes (default: 1)"},
                      {"--shape", "N,N,...", "Its sizes", optional, "A tensor"},
                      {"--strides", "N,N,...", "In elements (default: contiguous)", optional, "A tensor"},
                      {"--order", "N,N,...", "The axes as they are walked, fastest last (default: 0,1,...)",
                       optional, "A tensor"},
                      {"--kv-layout", "nhd|hnd|hdn", "The order of tokens (n), heads (h) and elements (d)",
                       optional, "One head of a KV cache"},
                      {"--kv-heads", "N", "(default: 8)", optional, "One head of a KV cache"},
                      {"--head-dim", "N", "(default: 128)", optional, "One head of a KV cache"},
                      {"--context", "N", "Tokens (default: 4096)", optional, "One head of a KV cache"},
                      {"--walk", "dim|tokens", "What neighbouring threads differ in (default: dim)", optional,
                       "One head of a KV cache"}},
       .examples = {"kernel access --bytes 4 --stride 8",
                    "kernel access --bytes 2 --shape 4096,4096 --order 1,0",
                    "kernel access --bytes 2 --kv-layout nhd --vector 8"},
       .run = run_access},
      {.name = "kernel banks",
       .summary = "A warp's bank conflicts in shared memory, and the padding or swizzle that cures them",
       .parameters = {{"--bytes", "BYTES", "That a thread takes", required}, stride, offset},
       .examples = {"kernel banks --bytes 4 --stride 128", "kernel banks --bytes 16 --stride 64"},
       .run = run_banks},
      {.name = "kernel tile",
       .summary = "The GEMM or attention tile that fits an SM, with its traffic and its waste",
       .parameters = {device_flag(),
                      set_flag(),
                      {"--weights", "FORMAT", "Of the operands: fp32 bf16 fp16 fp8 (default: bf16)"},
                      {"--tile", "RxC", "Judge this one alone"},
                      {"--stages", "N", "Of operands in shared memory (default: as many as fit, up to 4)"},
                      {"--m", "N", "Rows of the result", optional, "A GEMM"},
                      {"--n", "N", "Its columns", optional, "A GEMM"},
                      {"--k", "N", "The length of the sum", optional, "A GEMM"},
                      {"--queries", "N", "Of a sequence", optional, "Attention"},
                      {"--context", "N", "Its keys (default: --queries)", optional, "Attention"},
                      {"--head-dim", "N", "Elements in a head", optional, "Attention"},
                      {"--heads", "N", "(default: 32)", optional, "Attention"},
                      {"--batch", "N", "(default: 1)", optional, "Attention"},
                      {"--mask", "causal|none", "(default: causal)", optional, "Attention"}},
       .examples = {"kernel tile --device h100-sxm --m 4096 --n 4096 --k 4096",
                    "kernel tile --device rtx-4090 --queries 8k --head-dim 128"},
       .run = run_tile}};
}

}  // namespace tierline::cli
