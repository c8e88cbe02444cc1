#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <tierline/schedule.hpp>

#include "tierline/core/format.hpp"
#include "tierline/core/names.hpp"
#include "tierline/machine/machine.hpp"
#include "tierline/program/imbalance.hpp"
#include "tierline/program/step.hpp"

namespace tierline {

using TensorId = std::uint32_t;
using OperatorId = std::uint32_t;

enum class Role : std::uint8_t {
  weights,
  experts,  ///< the weights of routed experts
  kv_cache,
  index_cache,  ///< the keys of an indexer
  state,        ///< of recurrent layers
  activations,
  scores,
  logits,
  token_ids,
  adapters,   ///< weights that are trained beside frozen ones
  saved,      ///< activations that are kept for the backward pass
  gradients,  ///< of weights
  optimizer,  ///< master weights and moments
};
constexpr auto names_of(Role /*tag*/) {
  return make_names("weights", "experts", "kv_cache", "index_cache", "state", "activations", "scores",
                    "logits", "token_ids", "adapters", "saved", "gradients", "optimizer");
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
  std::optional<ExpertBank> bank;  ///< if set, the shape is that of one expert
  double host_share = 0;           ///< the part that is kept in the host's memory

  // ProgramBuilder fills in the rest.
  std::uint32_t block = 0;
  std::optional<OperatorId> producer;
  std::vector<OperatorId> consumers;
  Extent produced = fixed(0);  ///< the rows that its producer writes
  Traffic row_bytes;
  Traffic shared_bytes;          ///< what it holds beyond its rows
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
  bool may_change_processor = false;  ///< it is the first to read what the other processor may have made
};

inline constexpr Schedule attention_schedule{.warp = {32, 64}};
inline constexpr Schedule transpose_schedule{.block = {32, 32}};

/// left (m x k) times the transpose of right (n x k), plus a bias if there is a third input.
struct Matmul {
  /// The two products of the backward pass have the gradient of the result on the left. On the right, one has
  /// the weight and the other the input.
  enum class Form : std::uint8_t { forward, input_gradient, weight_gradient };

  Precision precision = Precision::bf16;
  bool converts_left = false;  ///< each element is converted before the matrix unit can take it
  bool converts_right = false;
  Form form = Form::forward;
};

enum class Mask : std::uint8_t { causal, none };
constexpr auto names_of(Mask /*tag*/) { return make_names("causal", "none"); }

/// Attention over cached latents can take them as they are: a key is the whole entry, and a value its
/// `latent` part. Or it can first expand each into `expanded` elements a head, and attend with smaller heads.
struct LatentForm {
  Count latent = 0;
  Count key_dim = 0;
  Count value_dim = 0;
  Count expanded = 0;
};

struct Attention {
  /// Flash attention is one operator. Naive attention is `scores`, a softmax, then `values`. An indexer is
  /// `select`: it scores keys as flash attention does, and has no values.
  enum class Stage : std::uint8_t { flash, select, scores, values };

  Count heads = 1;
  Count kv_heads = 1;
  Count head_dim = 1;
  Count window = no_window;
  Reach reach = Reach::sliding;
  std::optional<LatentForm> latent;
  Mask mask = Mask::causal;
  Precision precision = Precision::bf16;
  bool converts_cache = false;
  Stage stage = Stage::flash;
  bool is_backward = false;  ///< it makes the gradients of its stage's inputs
};

constexpr bool is_naive(const Attention& attention) { return attention.stage >= Attention::Stage::scores; }

/// Carries a state from token to token.
struct Recurrence {
  Count flops_per_token = 0;
  std::optional<Precision> precision;  ///< set if the matrix units can do the work
};

/// What the gradients of a Streaming operator's inputs are made from, beside that of its result.
enum class Derivative : std::uint8_t {
  from_inputs,
  from_result,  ///< as for a softmax
  from_others,  ///< the other factors of a product
  linear,       ///< nothing
  identity,     ///< nothing, and an input like the result has the very same gradient: a sum, a copy
};

/// Passes over each operand once: element-wise work, a norm, a softmax, a gather, a copy.
struct Streaming {
  Count flops_per_element = 0;  ///< of its first operand
  Derivative derivative = Derivative::from_inputs;
};

struct Transpose {};

/// The kind of parallelism that a transfer serves.
enum class Degree : std::uint8_t { tensor, context, expert, data, pipeline };
constexpr auto names_of(Degree /*tag*/) {
  return make_names("tensor", "context", "expert", "data", "pipeline");
}

/// Over `ranks` devices. Its larger operand is the whole buffer.
struct Collective {
  enum class Kind : std::uint8_t { all_reduce, all_gather, reduce_scatter, all_to_all };

  Kind kind = Kind::all_reduce;
  Count ranks = 1;
  std::optional<ExpertBank> routed;  ///< if set, a token's row goes only where one of its experts is
  Degree degree = Degree::tensor;
  Count stride = 1;    ///< from one of its devices to the next
  bool stalls = true;  ///< otherwise kernels run meanwhile
};
constexpr auto names_of(Collective::Kind /*tag*/) {
  return make_names("all-reduce", "all-gather", "reduce-scatter", "all-to-all");
}

/// Sends its operand to the next pipeline stage, or writes what the one before has sent.
struct StageCopy {
  Count stage = 0;
  Count stage_ranks = 1;
  Count senders = 1;  ///< ranks that hold the same operand, and send a part each
};

/// Writes its operand from the host's memory, or reads it into there.
struct HostCopy {};

using Operation =
    std::variant<Matmul, Attention, Recurrence, Streaming, Transpose, Collective, StageCopy, HostCopy>;

/// From this many tokens on, llama.cpp copies host weights to the device and computes there.
inline constexpr Count least_tokens_for_device = 32;

enum class Processor : std::uint8_t { device, host_if_few_tokens, host };

struct Operator {
  std::string name;
  Operation operation;
  std::vector<Operand> operands;  ///< inputs, then outputs
  Schedule schedule;
  Processor processor = Processor::device;

  // ProgramBuilder fills in the rest.
  std::uint32_t block = 0;
  std::uint32_t kernel = 0;  ///< operators with the same number are fused
};

/// A run of operators that executes `repeats` times. Each repeat has its own weights and caches, and reuses
/// the room of the transient tensors.
struct Block {
  Count repeats = 1;
  bool is_layer = false;
  Count first_layer = 0;
};

/// How a device reaches what is kept in the host's memory.
struct HostAccess {
  bool pinned = true;      ///< otherwise the driver copies it into a pinned buffer first
  bool prefetched = true;  ///< otherwise the device waits for each copy
  Count sharers = 1;       ///< devices that draw on the host's bandwidth at the same time
};

/// Weights that a device holds, but that no operator of the program reads.
struct IdleWeights {
  Bytes vision;
  Bytes prediction;
  Bytes unlisted;  ///< what the checkpoint's table holds beyond the program's weights; it can be negative
};

/// What the busiest device of a pipeline stage does in a step, in order.
struct Program {
  std::vector<Tensor> tensors;
  std::vector<Operator> operators;
  std::vector<Block> blocks;
  IdleWeights idle;
  HostAccess host;
  /// Each kernel runs over the whole step before the next starts, as in unfused or naive code. Otherwise an
  /// engine may take a few tokens at a time, and keep what passes between kernels in its caches.
  bool is_eager = false;
};

// Both are for one step, over all repeats. Copies of token ids to and from the host are no kernels.
Count kernel_count(const Program& program);
Count collective_count(const Program& program);

/// One program after another, with `prefix` before the names of the second's tensors and operators.
Program joined(Program first, const Program& second, const std::string& prefix);

inline Count experts_in(const Tensor& tensor) { return tensor.bank ? experts_held(*tensor.bank) : 1; }

/// The size of one copy of `tensor`, with all its experts, when `step` ends.
inline Bytes stored_size(const Tensor& tensor, const Step& step) {
  return stored_size(tensor.format, exact_count(std::ceil(evaluate(tensor.rows, step))), tensor.columns) *
         experts_in(tensor);
}

/// The experts of `tensor` that `step` reads; one if it has none.
inline double experts_read(const Tensor& tensor, const Step& step) {
  return tensor.bank ? busiest_experts(*tensor.bank, evaluate(per_pooled_token, step)) : 1;
}

/// The bytes in `rows` rows of `tensor`. Each pass over a matrix also takes what its rows share.
inline Traffic traffic_of(const Tensor& tensor, double rows) {
  const Traffic in_rows = tensor.row_bytes * rows;
  if (tensor.shared_bytes.value == 0 || rows == 0) return in_rows;
  const double passes = tensor.rows.axis == Axis::fixed ? rows / static_cast<double>(tensor.rows.factor) : 1;
  return in_rows + (tensor.shared_bytes * passes);
}

}  // namespace tierline
