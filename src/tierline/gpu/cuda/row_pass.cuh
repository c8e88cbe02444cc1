#pragma once

#include "tierline/gpu/cuda/numbers.cuh"

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result): as in numbers.cuh

/// A block takes a span of one row through every stage, and keeps it as floats in between. A thread always
/// has the same pieces, so only a stage that mixes columns needs barriers.
namespace tierline::kernels::on_gpu::row_pass {

inline constexpr int most_threads = 512;
/// Shared memory starts with a float for each warp.
inline constexpr int slot_bytes = 128;

struct Job {
  RowPass pass;
  int span_columns = 0;  ///< in whole pieces; no stage reaches from one span into another
  unsigned spans = 1;    ///< of a row
  unsigned first_block = 0;
  float* kept = nullptr;  ///< room for each block's span, if that is too long for shared memory
};

/// What a kernel takes. The one for bf16 alone saves the tests of types and edges.
struct AnyOperands {
  static constexpr unsigned inputs = all_types;
  static constexpr unsigned floats = float_types;
  static constexpr Rows rows = Rows::any;
};

struct Bf16Vectors {
  static constexpr unsigned inputs = types<Type::bf16>;
  static constexpr unsigned floats = inputs;
  static constexpr Rows rows = Rows::in_vectors;
};

/// The columns of `kept` count from `first`.
struct Span {
  int row;
  int first;
  int columns;
  KeptRow kept;
};

template <class Action>
__device__ void for_own_pieces(const Span& span, const Action& action) {
#pragma unroll 1
  for (int column = thread() * piece; column < span.columns; column += threads() * piece) action(column);
}

/// Replaces each number of this thread's pieces by `changed(number, column)`.
template <class Change>
__device__ void change_own(const Span& span, const Change& changed) {
  for_own_pieces(span, [&](int column) {
    Piece numbers = span.kept.read(column);
#pragma unroll
    for (int i = 0; i < piece; ++i) numbers[i] = changed(numbers[i], column + i);
    span.kept.write(column, numbers);
  });
}

__device__ inline void multiply(Piece& numbers, const Piece& factors) {
#pragma unroll
  for (int i = 0; i < piece; ++i) numbers[i] *= factors[i];
}

__device__ inline void multiply(Piece& numbers, float factor) {
#pragma unroll
  for (float& number : numbers) number *= factor;
}

/// The stages that go element by element. Returns the sum of this thread's squares.
template <class Operands>
__device__ float gather(const RowPass& pass, const Span& span) {
  const Line input = line_of(pass.input, pass.picks != nullptr ? pass.picks[span.row] : span.row);
  float squares = 0;
  for_own_pieces(span, [&](int place) {
    const int column = span.first + place;
    const Packed packed = fetch<Operands::inputs, Operands::rows>(input, column);
    const Packed addend =
        has(pass.addend) ? fetch<Operands::floats, Operands::rows>(line_of(pass.addend, span.row), column)
                         : Packed{};
    Piece numbers = widen<Operands::inputs>(input.type, packed, column);
    if (is_among<Operands::inputs, types<Type::int8>>(input.type)) multiply(numbers, pass.input.scale);
    if (has(pass.addend)) {
      const Piece terms = widen<Operands::floats>(pass.addend.type, addend, column);
#pragma unroll
      for (int i = 0; i < piece; ++i) numbers[i] += terms[i];
    }
    if (has(pass.sum))
      store_piece<Operands::floats, Operands::rows>(line_of(pass.sum, span.row), column, numbers);
    multiply(numbers, pass.scale);
    if (pass.silu) {
#pragma unroll
      for (float& number : numbers) number = silu(number);
    }
    if (has(pass.factor))
      multiply(numbers, load_piece<Operands::floats, Operands::rows>(line_of(pass.factor, span.row), column));
#pragma unroll
    for (const float number : numbers) squares = fmaf(number, number, squares);
    span.kept.write(place, numbers);
  });
  return squares;
}

template <class Operands>
__device__ void normalize(const RowPass& pass, const Span& span, float own_squares) {
  const Line weights = line_of(pass.norm_weights, 0);
  const auto inverse_rms = [&](float squares) {
    return rsqrtf(__fdividef(squares, static_cast<float>(weights.columns)) + pass.epsilon);
  };
  if (weights.columns == span.columns) {
    const float factor = inverse_rms(over_block<Sum>(own_squares, 0.0F, shared_as<float>()));
    for_own_pieces(span, [&](int column) {
      Piece numbers = span.kept.read(column);
      multiply(numbers, factor);
      multiply(numbers, load_piece<float_types, Operands::rows>(weights, column));
      span.kept.write(column, numbers);
    });
    return;
  }
  __syncthreads();
  // A warp for each part.
  for (int first = warp() * weights.columns; first < span.columns; first += warps() * weights.columns) {
    float squares = 0;
#pragma unroll 1
    for (int i = lane(); i < weights.columns; i += lanes)
      squares = fmaf(span.kept[first + i], span.kept[first + i], squares);
    const float factor = inverse_rms(over_lanes<Sum>(squares));
#pragma unroll 1
    for (int i = lane(); i < weights.columns; i += lanes)
      span.kept[first + i] *= factor * load_number(weights, i);
  }
  __syncthreads();
}

__device__ inline void rotate(const ConstMatrix& rotations, const Span& span) {
  const int half = static_cast<int>(rotations.columns / 2);
  const auto* const turn =
      reinterpret_cast<const float*>(line_of(rotations, span.row % static_cast<int>(rotations.rows)).data);
  __syncthreads();
#pragma unroll 1
  for (int pair = thread(); pair < span.columns / 2; pair += threads()) {
    const int i = pair % half;
    const int column = (2 * pair) - i;
    const float x = span.kept[column];
    const float y = span.kept[column + half];
    span.kept[column] = (x * turn[i]) - (y * turn[half + i]);
    span.kept[column + half] = (y * turn[i]) + (x * turn[half + i]);
  }
  __syncthreads();
}

/// Of a span that is the whole row.
__device__ inline void softmax(const RowPass& pass, const Span& span) {
  const auto columns = static_cast<int>(softmax_columns(pass, span.row));
  float largest = -infinity;
  change_own(span, [&](float number, int column) {
    const float score = column < columns ? number : -infinity;
    largest = fmaxf(largest, score);
    return score;
  });
  largest = over_block<Largest>(largest, -infinity, shared_as<float>());
  float sum = 0;
  change_own(span, [&](float score, int /*column*/) {
    const float weight = ptx::exp2((score - largest) * log2_e);
    sum += weight;
    return weight;
  });
  const float factor = __fdividef(1, over_block<Sum>(sum, 0.0F, shared_as<float>()));
  change_own(span, [&](float weight, int /*column*/) { return weight * factor; });
}

__device__ inline int nearest_step(float steps) { return __float2int_rn(fminf(fmaxf(steps, -127), 127)); }

/// For int8 and for caches, whose heads need not be whole pieces: a warp for each run of `width` columns.
template <class LineFor>
__device__ void store_runs(const Span& span, int width, float scale, const LineFor& line_for) {
  __syncthreads();
  for (int first = warp() * width; first < span.columns; first += warps() * width) {
    const OutputLine line = line_for(span.first + first);
#pragma unroll 1
    for (int i = lane(); i < std::min(width, span.columns - first); i += lanes) {
      if (line.type == Type::int8) {
        reinterpret_cast<std::int8_t*>(line.data)[i] =
            static_cast<std::int8_t>(nearest_step(span.kept[first + i] / scale));
      } else {
        store_number(line, i, span.kept[first + i]);
      }
    }
  }
}

/// Four neighbouring lanes have a block between them.
__device__ inline void store_q8_1(const OutputLine& line, const Span& span) {
  constexpr int block_lanes = block_numbers / piece;
#pragma unroll 1
  for (int first = warp() * lanes * piece; first < span.columns; first += threads() * piece) {
    const int column = first + (lane() * piece);
    const Piece numbers = column < span.columns ? span.kept.read(column) : Piece{};
    float largest = 0;
#pragma unroll
    for (const float number : numbers) largest = fmaxf(largest, fabsf(number));
    const float step = over_lanes<Largest, block_lanes>(largest) * (1.0F / 127);
    const float inverse = step > 0 ? 1 / step : 0;
    std::array<int, piece> steps;
    float own_sum = 0;
#pragma unroll
    for (int i = 0; i < piece; ++i) {
      steps[i] = nearest_step(numbers[i] * inverse);
      own_sum += fmaf(numbers[i], 0, static_cast<float>(steps[i]));
    }
    // Zero times a NaN is a NaN, so one among the numbers spoils the sum and the scale, and is not lost.
    const float total = step * over_lanes<Sum, block_lanes>(own_sum);
    const unsigned scales = ptx::round_to_fp16(fmaf(total, 0, step), total);
    if (column >= span.columns) continue;
    Q8SumBlock& block = reinterpret_cast<Q8SumBlock*>(line.data)[(span.first + column) / block_numbers];
    auto* const pairs = reinterpret_cast<std::uint16_t*>(&block.steps[column % block_numbers]);
#pragma unroll
    for (int i = 0; i < piece; i += 2)
      pairs[i / 2] = static_cast<std::uint16_t>(__byte_perm(steps[i], steps[i + 1], 0x40));
    if (column % block_numbers > 0) continue;
    block.scale = static_cast<std::uint16_t>(scales);
    block.sum = static_cast<std::uint16_t>(scales >> 16U);
  }
}

template <class Operands>
__device__ void store(const RowPass& pass, const Span& span) {
  const Matrix& result = pass.result;
  if (pass.append || result.type == Type::int8) {
    const int width = pass.append ? static_cast<int>(result.columns) : lanes * piece;
    store_runs(span, width, result.scale, [&](int column) {
      if (pass.append)
        return line_of(result, appended_row(*pass.append, pass.input.rows, span.row, column / width));
      return OutputLine{line_of(result, span.row).data + column, width, Type::int8};
    });
  } else if (result.type == Type::q8_1) {
    store_q8_1(line_of(result, span.row), span);
  } else {
    for_own_pieces(span, [&](int column) {
      store_piece<Operands::floats, Operands::rows>(line_of(result, span.row), span.first + column,
                                                    span.kept.read(column));
    });
  }
}

template <class Operands>
__global__ void __launch_bounds__(most_threads, 2) run_stages(const __grid_constant__ Job job) {
  const RowPass& pass = job.pass;
  const unsigned block = job.first_block + blockIdx.x;
  const int first = static_cast<int>(block % job.spans) * job.span_columns;
  const Span span{static_cast<int>(block / job.spans),
                  first,
                  std::min(static_cast<int>(pass.input.columns) - first, int{job.span_columns}),
                  {job.kept != nullptr ? job.kept + (Count{blockIdx.x} * job.span_columns)
                                       : shared_as<float>(slot_bytes)}};
  const float own_squares = gather<Operands>(pass, span);
  if (has(pass.norm_weights)) normalize<Operands>(pass, span, own_squares);
  if (has(pass.rotations)) rotate(pass.rotations, span);
  if (pass.softmax) softmax(pass, span);
  store<Operands>(pass, span);
}

}  // namespace tierline::kernels::on_gpu::row_pass
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
