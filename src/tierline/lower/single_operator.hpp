#pragma once

#include <span>

#include "tierline/lower/plan.hpp"

namespace tierline {

/// One operator, or a short chain, whose inputs start in main memory and whose result ends there.
struct SingleOperator {
  Program program;
  Step step;
};

struct GemmShape {
  Count m = 1;  ///< tokens
  Count n = 1;
  Count k = 1;
};
/// Activations come and go unquantized; where the product is quantized, they are converted on the way in.
SingleOperator lower_gemm(const GemmShape& shape, const Numerics& numerics, const Schedule& schedule = {});

struct AttentionShape {
  Count batch = 1;
  Count queries = 1;
  Count context = 1;  ///< keys, the queries' own included
  Count heads = 1;
  Count kv_heads = 1;
  Count head_dim = 1;
  Count window = no_window;
  Mask mask = Mask::causal;
};
SingleOperator lower_attention(const AttentionShape& shape, const Numerics& numerics, AttentionKernel kernel,
                               const Schedule& schedule = attention_schedule);

struct MoeShape {
  Count tokens = 1;
  Count hidden = 1;
  Count intermediate = 1;
  Count experts = 1;
  Count top_k = 1;
};
/// The gated experts of one layer on the busiest rank, without the router or communication.
SingleOperator lower_moe(const MoeShape& shape, const Plan& plan);

/// `buffer` is as nccl-tests counts it: the whole of what is gathered or scattered, or what one rank holds.
SingleOperator lower_collective(const Collective& collective, Bytes buffer);

struct MatrixShape {
  Count rows = 1;
  Count columns = 1;
  Format format = formats::bf16;
};

struct ElementwiseChain {
  Count inputs = 2;  ///< of the first operator; each later one takes the result before it
  Count length = 1;
  Fusion fusion = Fusion::full;
};
SingleOperator lower_elementwise(const MatrixShape& shape, const ElementwiseChain& chain);

/// One pass that reads each of `inputs`, and writes a result of its own size.
SingleOperator lower_pass(std::span<const Bytes> inputs, Bytes result);

/// One element-wise operator after another, whose result is the second's.
struct OperatorPair {
  Count first_inputs = 1;
  Count first_flops = 0;
  Count second_flops = 0;
  bool keeps_first = false;         ///< the first's result is wanted too
  bool second_has_operand = false;  ///< of the whole shape
};
SingleOperator lower_pair(const MatrixShape& shape, const OperatorPair& pair, Fusion fusion);

/// Packs the first element of each row. Memory gives up no less than a `granule` at a time.
SingleOperator lower_gather(const MatrixShape& shape, Bytes granule);

SingleOperator lower_norm(const MatrixShape& shape);
SingleOperator lower_softmax(const MatrixShape& shape);
SingleOperator lower_transpose(const MatrixShape& shape, const Schedule& schedule = transpose_schedule);

}  // namespace tierline
