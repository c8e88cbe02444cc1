#include "tierline/kernels/reference.hpp"

#include <cmath>
#include <numeric>

#include "tierline/measure/harness.hpp"

namespace tierline::kernels {
namespace {

/// Of a few operations in fp32, or a fast exponential.
constexpr double fp32_error = 2e-6;

/// A true value, and how far fp32 arithmetic can stray from it.
struct Expected {
  double value = 0;
  double error = 0;
};

/// The most that rounding to a float type changes a number, as a share of it.
double precision_of(Type type) { return EnumMap<Type, double>{{0x1p-24, 0x1p-8, 0x1p-11}}[type]; }

/// Tensor cores round what they multiply, at worst to bf16.
double operand_precision(const Device& device, Type type, bool may_use_tensor_cores) {
  return device.traits().is_gpu && may_use_tensor_cores && type != Type::fp32 ? precision_of(Type::bf16) : 0;
}

/// How far storing can move the number at `column`.
double storage_error(Type type, std::span<const Expected> row, Count column, float scale) {
  constexpr double least_fp16 = 0x1p-24;
  if (is_float(type))
    return (precision_of(type) * std::abs(row[column].value)) + (type == Type::fp16 ? least_fp16 : 0);
  if (type == Type::int8) return scale * 0.501;
  const Count block = numbers_in_block(type);
  double largest = 0;
  for (const Expected& each : row.subspan(column / block * block, block))
    largest = std::max(largest, std::abs(each.value));
  // Half a step, or a whole one where the top step is missing; and the rounding of the scale.
  const EnumMap<Type, double> share{{0, 0, 0, 0, 0.5 / 127, 1.0 / 8, 1.0 / 31, 0.5 / 127}};
  return (largest * (share[type] + precision_of(Type::fp16))) +
         ((type == Type::q6_k ? 4096 : 128) * least_fp16);
}

void require_near(double found, Expected expected, const char* kernel, Count row, Count column) {
  if (std::abs(found - expected.value) <= expected.error) return;
  constexpr double largest_fp16 = 65'504;
  if (!std::isfinite(expected.value) ||
      (std::isinf(found) && std::abs(expected.value) + expected.error > largest_fp16))
    throw NotFinite(std::string("the result of ") + kernel + " is not finite");
  throw WrongResult(std::string("the result of ") + kernel + " differs from its reference: row " +
                    std::to_string(row) + ", column " + std::to_string(column) + " is " +
                    std::to_string(found) + ", not " + std::to_string(expected.value));
}

/// Evenly spread, from the first to the last.
std::vector<Count> sample_of(Count count, Count samples) {
  std::vector<Count> chosen(std::min(count, samples));
  std::iota(chosen.begin(), chosen.end(), 0);
  if (count <= samples) return chosen;
  for (Count& index : chosen) index = (index * (count - 1)) / std::max<Count>(samples - 1, 1);
  return chosen;
}

/// Rounding errors fall either way, so those of a sum grow as the root of its squared terms does.
Expected dot(std::span<const float> left, std::span<const float> right, double precision) {
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < left.size(); ++i) {
    const double term = double{left[i]} * right[i];
    sum += term;
    squares += term * term;
  }
  const double summing =
      fp32_error + (4 * precision_of(Type::fp32) * std::sqrt(static_cast<double>(left.size())));
  return {sum, (summing * (std::sqrt(squares) + std::abs(sum))) + (4 * precision * std::sqrt(squares))};
}

Expected plus(Expected a, double b) { return {a.value + b, a.error + (fp32_error * std::abs(b))}; }

double silu(double x) { return x / (1 + std::exp(-x)); }

void softmax(std::span<double> row) {
  const double largest = std::ranges::max(row);
  for (double& each : row) each = std::exp(each - largest);
  const double sum = std::reduce(row.begin(), row.end());
  for (double& each : row) each /= sum;
}

void rms_norm(std::span<double> part, std::span<const float> weights, double epsilon) {
  const double mean =
      std::inner_product(part.begin(), part.end(), part.begin(), 0.0) / static_cast<double>(part.size());
  for (std::size_t i = 0; i < part.size(); ++i) part[i] *= weights[i] / std::sqrt(mean + epsilon);
}

void rotate(std::span<double> part, std::span<const float> rotation) {
  const std::size_t half = part.size() / 2;
  for (std::size_t i = 0; i < half; ++i) {
    const double x = part[i];
    const double y = part[half + i];
    part[i] = (x * rotation[i]) - (y * rotation[half + i]);
    part[half + i] = (y * rotation[i]) + (x * rotation[half + i]);
  }
}

struct Checker {
  Device& device;
  Count samples;

  /// Zeros for an operand that is left out.
  [[nodiscard]] std::vector<float> row_of(const ConstMatrix& matrix, Count row, Count columns = 0) const {
    return matrix ? download_row(device, matrix, row) : std::vector<float>(columns);
  }

  [[nodiscard]] std::vector<std::int32_t> table_of(const std::int32_t* table, Count count) const {
    std::vector<std::int32_t> numbers(table != nullptr ? count : 0);
    if (table != nullptr) copy_now(device, {numbers.data(), table, Bytes{sizeof(std::int32_t)} * count});
    return numbers;
  }

  void require_row(const ConstMatrix& matrix, Count row, std::span<const Expected> expected,
                   const char* kernel) const {
    const std::vector<float> found = row_of(matrix, row);
    for (Count column = 0; column < matrix.columns; ++column) {
      Expected stored = expected[column];
      if (matrix.type == Type::int8)
        stored.value = std::clamp<double>(stored.value, -127 * matrix.scale, 127 * matrix.scale);
      stored.error += storage_error(matrix.type, expected, column, matrix.scale);
      require_near(found[column], stored, kernel, row, column);
    }
  }

  void operator()(const Product& product) const {
    using enum Product::Method;
    const Count n = product.weights.rows;
    const double precision = operand_precision(device, product.weights.type,
                                               product.method == fastest || product.method == tensor_cores);
    const std::vector<Count> columns = sample_of(n, samples);
    std::vector<std::vector<float>> weights;
    std::vector<std::vector<float>> gates;
    for (const Count column : columns) {
      weights.push_back(row_of(product.weights, column));
      gates.push_back(row_of(product.gate, column));
    }
    const std::vector<float> bias = row_of(product.bias, 0, n);
    const std::vector<float> gate_bias = row_of(product.gate_bias, 0, n);
    for (const Count row : sample_of(product.input.rows, samples)) {
      const std::vector<float> input = row_of(product.input, row);
      const std::vector<float> residual = row_of(product.residual, row, n);
      const std::vector<float> found = row_of(product.result, row);
      for (std::size_t i = 0; i < columns.size(); ++i) {
        const Count column = columns[i];
        Expected sum = plus(dot(input, weights[i], precision), bias[column]);
        if (product.gate) {
          constexpr double steepest_silu = 1.1;
          const Expected gate = plus(dot(input, gates[i], precision), gate_bias[column]);
          sum = {sum.value * silu(gate.value),
                 (2 * sum.error * std::abs(silu(gate.value))) +
                     (steepest_silu * gate.error * (std::abs(sum.value) + sum.error))};
        }
        sum = plus(sum, residual[column]);
        sum.error += storage_error(product.result.type, {&sum, 1}, 0, 1);
        require_near(found[column], sum, "a product", row, column);
      }
    }
  }

  /// One head of one query, with tables that are on the host.
  [[nodiscard]] std::vector<Expected> attend(const Attention& attention, Count row, Count head) const {
    const Count size = head_size(attention);
    const Count sequence = row / new_tokens(attention);
    const Range keys = visible_to(attention, sequence, row % new_tokens(attention));
    const auto entry = [&](const ConstMatrix& cache, Count index) {
      const Count group = query_heads(attention) / attention.paging.heads;
      return row_of(cache, cache_row(attention.paging, sequence, keys.first + index, head / group));
    };
    const std::vector<float> query =
        row_of(part_of(attention.queries, {row, row + 1}, {head * size, (head + 1) * size}), 0);
    const double precision = operand_precision(device, attention.keys.type, true);
    std::vector<double> weights(keys.size());
    std::vector<double> errors(keys.size());
    for (Count key = 0; key < keys.size(); ++key) {
      const Expected score = dot(query, entry(attention.keys, key), precision);
      weights[key] = score.value / std::sqrt(size);
      errors[key] = (score.error / std::sqrt(size)) + fp32_error + precision;
    }
    softmax(weights);
    // An error in a score is about that share of its weight, and as much again in the sum of the weights.
    std::vector<Expected> result(size);
    double squares = 0;
    for (Count key = 0; key < keys.size(); ++key) {
      const std::vector<float> value = entry(attention.values, key);
      for (Count i = 0; i < size; ++i) result[i] = plus(result[i], weights[key] * value[i]);
      const auto [least, most] = std::ranges::minmax(value);
      squares += std::pow(2 * errors[key] * weights[key] * std::max(-least, most), 2);
    }
    for (Expected& each : result) each.error += std::sqrt(squares);
    return result;
  }

  void operator()(Attention attention) const {
    const auto table =
        table_of(attention.paging.table, attention.sequences * attention.paging.pages_per_sequence);
    const auto contexts = table_of(attention.contexts, attention.sequences);
    if (!table.empty()) attention.paging.table = table.data();
    if (!contexts.empty()) attention.contexts = contexts.data();
    const Count size = head_size(attention);
    for (const Count row : sample_of(attention.queries.rows, samples)) {
      for (const Count head : sample_of(query_heads(attention), samples)) {
        require_row(part_of(attention.result, {0, attention.result.rows}, {head * size, (head + 1) * size}),
                    row, attend(attention, row, head), "attention");
      }
    }
  }

  void operator()(const Transposition& transposition) const {
    const std::vector<Count> columns = sample_of(transposition.input.columns, samples);
    std::vector<std::vector<float>> found;
    found.reserve(columns.size());
    for (const Count column : columns) found.push_back(row_of(transposition.result, column));
    for (const Count row : sample_of(transposition.input.rows, samples)) {
      const std::vector<float> input = row_of(transposition.input, row);
      for (std::size_t i = 0; i < columns.size(); ++i)
        require_near(found[i][row], {input[columns[i]]}, "a transposition", columns[i], row);
    }
  }

  static std::vector<Expected> with_errors(std::span<const double> row) {
    const double typical = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) /
                                     static_cast<double>(row.size()));
    std::vector<Expected> expected;
    for (const double value : row) expected.push_back({value, 4 * fp32_error * (std::abs(value) + typical)});
    return expected;
  }

  /// The stages after the sum.
  void transform(const RowPass& pass, Count row, std::span<double> numbers) const {
    const std::vector<float> factor = row_of(pass.factor, row);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] *= pass.scale;
      if (pass.silu) numbers[i] = silu(numbers[i]);
      if (pass.factor) numbers[i] *= factor[i];
    }
    const std::vector<float> weights = row_of(pass.norm_weights, 0);
    for (std::size_t i = 0; pass.norm_weights && i < numbers.size(); i += weights.size())
      rms_norm(numbers.subspan(i, weights.size()), weights, pass.epsilon);
    const std::vector<float> rotation = row_of(pass.rotations, row % std::max<Count>(pass.rotations.rows, 1));
    for (std::size_t i = 0; pass.rotations && i < numbers.size(); i += rotation.size())
      rotate(numbers.subspan(i, rotation.size()), rotation);
    if (!pass.softmax) return;
    softmax(numbers.first(softmax_columns(pass, row)));
    std::ranges::fill(numbers.subspan(softmax_columns(pass, row)), 0);
  }

  void operator()(RowPass pass) const {
    const Count columns = pass.input.columns;
    const auto picks = table_of(pass.picks, rows_in(pass));
    std::vector<std::int32_t> table;
    if (pass.append && pass.append->paging.table != nullptr) {
      table = table_of(pass.append->paging.table,
                       pass.append->sequences * pass.append->paging.pages_per_sequence);
      pass.append->paging.table = table.data();
    }
    for (const Count row : sample_of(rows_in(pass), samples)) {
      const std::vector<float> input = row_of(pass.input, picks.empty() ? row : picks[row]);
      const std::vector<float> addend = row_of(pass.addend, row, columns);
      std::vector<double> numbers(columns);
      std::ranges::transform(input, addend, numbers.begin(), [](double a, double b) { return a + b; });
      if (pass.sum) require_row(pass.sum, row, with_errors(numbers), "a sum");
      transform(pass, row, numbers);
      const std::vector<Expected> expected = with_errors(numbers);
      const Count width = pass.result.columns;
      for (Count head = 0; head < columns / width; ++head) {
        require_row(pass.result, pass.append ? appended_row(*pass.append, pass.input.rows, row, head) : row,
                    std::span(expected).subspan(head * width, width), "a row pass");
      }
    }
  }

  void operator()(const Argmax& argmax) const {
    const auto found = table_of(argmax.result, argmax.input.rows);
    for (const Count row : sample_of(argmax.input.rows, samples)) {
      const std::vector<float> input = row_of(argmax.input, row);
      require_near(found[row], {static_cast<double>(std::ranges::max_element(input) - input.begin())},
                   "argmax", row, 0);
    }
  }

  void operator()(const Copy& copy) const {
    constexpr Count piece = 4096;
    for (const Count index : sample_of(ceil_div(copy.size.value, piece), samples)) {
      const Range bytes = run_of({0, copy.size.value}, piece, index);
      const auto at = [&](const void* start) {
        return row_of({static_cast<const std::byte*>(start) + bytes.first, Type::int8, 1, bytes.size()}, 0);
      };
      require_right(at(copy.to) == at(copy.from), "a copy");
    }
  }
};

}  // namespace

void check(Device& device, const Launch& launch, Count samples) {
  std::visit(Checker{device, samples}, launch);
}

void run_checked(Device& device, const Launch& launch, Count samples) {
  validate(launch);
  device.run(launch);
  check(device, launch, samples);
}

std::vector<float> download_row(Device& device, const ConstMatrix& matrix, Count row) {
  std::vector<std::byte> bytes(row_bytes(matrix.type, matrix.columns));
  copy_now(device, {bytes.data(), address_of(matrix, row), {std::ssize(bytes)}});
  std::vector<float> numbers(matrix.columns);
  decode(matrix.type, bytes.data(), numbers, matrix.scale);
  return numbers;
}

}  // namespace tierline::kernels
