#pragma once

#include <variant>
#include <vector>

#include "tierline/estimate/kernel_class.hpp"

namespace tierline {

// What the time of each kind of work depends on. None of it depends on a constant.

/// The peak of the arithmetic that engines really use, which can be below the one in the floor.
struct ArithmeticRate {
  FlopRate peak;
  double width = 1;  ///< of its numbers, over 16 bits
};

/// m x k times k x n. With several `matrices`, the rows are dealt among them.
struct ProductCall {
  double m = 0;
  double n = 0;
  double k = 0;
  double matrices = 1;
  Traffic weights;
  Traffic input;
  Traffic output;
  Traffic sorted;   ///< every token's rows, those for other ranks' experts included
  Traffic between;  ///< what passes through the caches before the weights are read again
  ArithmeticRate rate;
};

struct AttentionCall {
  double sequences = 1;
  double queries = 1;  ///< of each sequence
  double keys = 1;     ///< that its last query sees
  double heads = 1;
  double kv_heads = 1;
  double scores = 0;
  Flops work;
  Flops padded_work;
  Traffic cache;
  Traffic activations;
  Traffic between;
  ArithmeticRate rate;
};

/// The operators of one kernel that pass over their operands once.
struct StreamingCall {
  double launches = 0;  ///< none where they ride on a product
  double fused = 0;     ///< operators without a launch of their own
  Traffic bytes;
  Traffic spared;      ///< by fusing them
  Seconds arithmetic;  ///< at the peak
};

struct TransferCall {
  Seconds wire;  ///< at the peak of the slowest link
  double ranks = 2;
  bool stalls = true;  ///< otherwise the kernels run meanwhile
  Degree degree = Degree::tensor;
  Seconds arithmetic;  ///< on the host, if that did a FLOP for each byte that its memory can move
};

struct StepCall {
  double sequences = 0;
  double decoding = 0;  ///< in a step with prompts: the other sequences
  double tokens = 0;
  double ranks = 1;
  double operators = 0;
  double experts = 0;  ///< over all layers
  Traffic logits;
};

struct Call {
  KernelClass kernels;
  double times = 1;
  std::variant<ProductCall, AttentionCall, StreamingCall, TransferCall> work;
};

/// What one device does in a step.
struct StageCalls {
  std::vector<Call> calls;
  StepCall host;
};

/// Most queries of a sequence that engines still give to their kernels for decoding.
inline constexpr Count most_decode_queries = 16;

StageCalls calls_of(const Program& program, const Step& step, const Machine& machine, bool in_llama_cpp);

/// One device sends `bytes` to another over `link`, whose rate must be known.
Call send_call(Traffic bytes, Resource link, const Machine& machine);

}  // namespace tierline
