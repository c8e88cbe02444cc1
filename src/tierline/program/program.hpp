#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tierline/core/format.hpp"
#include "tierline/core/names.hpp"
#include "tierline/machine/machine.hpp"
#include "tierline/program/step.hpp"

namespace tierline {

using TensorId = std::uint32_t;
using OperatorId = std::uint32_t;

enum class Role : std::uint8_t { weights, kv_cache, activations, scores, logits, token_ids };
constexpr auto names_of(Role /*tag*/) {
  return make_names("weights", "kv_cache", "activations", "scores", "logits", "token_ids");
}

enum class Lifetime : std::uint8_t {
  transient,  ///< from its producer to its last consumer
  step,       ///< an input or a result, which must be in main memory
  request,
  model,
};
constexpr auto names_of(Lifetime /*tag*/) { return make_names("transient", "step", "request", "model"); }

enum class Layout : std::uint8_t { row_major, column_major };
constexpr auto names_of(Layout /*tag*/) { return make_names("row-major", "column-major"); }

/// Which dimension is split over the tensor-parallel ranks. A shape is always that of one rank's part.
enum class Sharding : std::uint8_t { replicated, rows, columns };
constexpr auto names_of(Sharding /*tag*/) { return make_names("replicated", "rows", "columns"); }

struct Tensor {
  std::string name;
  Extent rows;
  Count columns = 1;
  Format format;
  Role role = Role::activations;
  Lifetime lifetime = Lifetime::transient;
  Layout layout = Layout::row_major;
  Sharding sharding = Sharding::replicated;

  // ProgramBuilder fills in the rest.
  std::uint32_t block = 0;
  std::optional<OperatorId> producer;
  std::vector<OperatorId> consumers;
  Extent produced = fixed(0);  ///< the rows that its producer writes
  Traffic row_bytes;
  bool stays_in_kernel = false;  ///< fused away: it is never stored
};

enum class Direction : std::uint8_t { read, write };

/// The side of a product that an operand is on, which decides how often a tiled kernel reads it.
/// Activations and queries are on the left; weights, keys and values on the right.
enum class Side : std::uint8_t { neither, left, right };

/// How an operand gets to or from its operator.
enum class Route : std::uint8_t {
  through_memory,
  shared,     ///< an earlier operator of the same kernel has read it
  in_kernel,  ///< handed over in registers
};

struct Operand {
  TensorId tensor = 0;
  Direction direction = Direction::read;
  Extent rows;  ///< those that it touches
  Side side = Side::neither;
  Route route = Route::through_memory;
};

/// The part of an output that one level of a kernel computes from operands that it loads once.
struct Tile {
  Count rows = 1;
  Count columns = 1;
};

/// How a kernel walks its operands. It changes scheduled traffic, never compulsory traffic.
struct Schedule {
  Tile block{128, 128};     ///< loaded from L2 into shared memory
  Tile warp{64, 64};        ///< from shared memory into registers
  Tile instruction{16, 8};  ///< from registers into the matrix unit
  Count splits = 1;         ///< parts of the reduction, each of which writes the output once
};

inline constexpr Schedule attention_schedule{.warp = {32, 64}};
inline constexpr Schedule transpose_schedule{.block = {32, 32}};

/// left (m x k) times the transpose of right (n x k), plus a bias if there is a third input.
struct Matmul {
  Precision precision = Precision::bf16;
  bool converts_left = false;  ///< each element is converted before the matrix unit can take it
  bool converts_right = false;
};

enum class Mask : std::uint8_t { causal, none };
constexpr auto names_of(Mask /*tag*/) { return make_names("causal", "none"); }

struct Attention {
  /// Flash attention is one operator. Naive attention is `scores`, a softmax, then `values`.
  enum class Stage : std::uint8_t { flash, scores, values };

  Count heads = 1;
  Count kv_heads = 1;
  Count head_dim = 1;
  Count window = no_window;
  Mask mask = Mask::causal;
  Precision precision = Precision::bf16;
  bool converts_cache = false;
  Stage stage = Stage::flash;
};

/// Passes over each operand once: element-wise work, a norm, a softmax, a gather, a copy.
struct Streaming {
  Count flops_per_element = 0;  ///< of its first operand
};

struct Transpose {};

/// A ring over `ranks` devices. Its last operand is the whole result.
struct Collective {
  enum class Kind : std::uint8_t { all_reduce, all_gather };

  Kind kind = Kind::all_reduce;
  Count ranks = 1;
};

/// Writes its operand from the host's memory, or reads it into there.
struct HostCopy {};

using Operation = std::variant<Matmul, Attention, Streaming, Transpose, Collective, HostCopy>;

struct Operator {
  std::string name;
  Operation operation;
  std::vector<Operand> operands;  ///< inputs, then outputs
  Schedule schedule;

  // ProgramBuilder fills in the rest.
  std::uint32_t block = 0;
  std::uint32_t kernel = 0;  ///< operators with the same number are fused
};

/// A run of operators that executes `repeats` times. Each repeat has its own weights and caches, and reuses
/// the room of the transient tensors.
struct Block {
  Count repeats = 1;
  bool is_layer = false;
};

/// What the busiest device does in a step, in order.
struct Program {
  std::vector<Tensor> tensors;
  std::vector<Operator> operators;
  std::vector<Block> blocks;
  /// Each kernel runs over the whole step before the next starts, as in unfused or naive code. Otherwise an
  /// engine may take a few tokens at a time, and keep what passes between kernels in its caches.
  bool is_eager = false;
};

/// In one step.
Count kernel_count(const Program& program);
Count collective_count(const Program& program);

/// The size of one copy of `tensor` when `step` ends.
inline Bytes stored_size(const Tensor& tensor, const Step& step) {
  return stored_size(tensor.format, exact_count(evaluate(tensor.rows, step)), tensor.columns);
}

/// The bytes in `rows` rows of `tensor`.
inline Traffic traffic_of(const Tensor& tensor, double rows) {
  if (rows == 0) return {};
  return (tensor.row_bytes * rows) + Traffic{static_cast<double>(tensor.format.tensor_bytes)};
}

}  // namespace tierline
