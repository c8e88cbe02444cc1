// Where a Program's tensors live. binding.cpp hands them to the kernels.
#include "tierline/bench/runner.hpp"

#include <cmath>

#include <fmt/core.h>

#include "tierline/bench/testbed.hpp"
#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/program/residency.hpp"

namespace tierline::bench {
namespace {

using kernels::Matrix;
using kernels::Type;

/// Random weights keep keys and values within about this.
constexpr float int8_cache_range = 8;

constexpr const char* weights_remedy = "use --weights fp32, bf16, fp16, q8_0, q6_k or q4_0";

Count head_dim_of(const Model& model) {
  constexpr auto families = make_names("llama", "mistral", "qwen2", "qwen3");
  refuse_if(std::ranges::find(families, model.family) == families.end(),
            fmt::format("{} is of the type {}, and only llama, mistral, qwen2 and qwen3 can be run",
                        model.name, model.family),
            "`tierline explain` prices it without running it");
  const Count head_dim = std::get<AttentionMixer>(model.groups.front().layer.mixer).head_dim;
  refuse_if(head_dim % 2 != 0, fmt::format("head_dim is {}, and a rotary embedding turns pairs", head_dim),
            "make it even");
  return head_dim;
}

/// Token ids take the room of an fp32.
Type type_for(const Tensor& tensor) {
  const auto type = tensor.role == Role::token_ids ? Type::fp32 : type_of(tensor.format);
  const bool is_cache = tensor.role == Role::kv_cache;
  if (type && (is_cache ? *type <= Type::int8 : *type != Type::int8)) return *type;
  throw InputError(fmt::format("there is no kernel for {} in {}", tensor.name, tensor.format.name),
                   is_cache ? "use --kv fp32, bf16, fp16 or int8" : weights_remedy);
}

}  // namespace

Runner::Runner(kernels::Device& device, const Model& model, const Program& program, const Room& room,
               const CheckpointWeights* checkpoint, const Progress& progress)
    : m_device(device), m_program(program), m_room(room), m_head_dim(head_dim_of(model)) {
  m_stages = stages_of(program);
  order_passes(model);
  const ModelConstants constants =
      checkpoint != nullptr ? checkpoint->constants(m_head_dim) : read_constants(Json::object(), m_head_dim);

  std::vector<std::pair<TensorId, Count>> wanted;
  Bytes needed = stored_size(formats::fp32, room.context, m_head_dim);
  for (TensorId id = 0; id < program.tensors.size(); ++id) {
    const Tensor& tensor = program.tensors[id];
    const bool is_int8 = type_for(tensor) == Type::int8;
    refuse_if(is_int8 && checkpoint != nullptr, "--kv int8 needs scales, which the checkpoint does not have",
              "use a 16-bit cache, or give its config.json alone for random weights");
    if (!is_stored(id)) continue;
    for (const Pass& pass : passes_of(tensor)) {
      if (checkpoint != nullptr && tensor.role == Role::weights)
        static_cast<void>(checkpoint->find(tensor, layer_of(pass)));
      wanted.emplace_back(id, pass.layer);
      needed += size_of(tensor);
    }
  }
  std::vector<const Operator*> converters;
  for (const Operator& op : program.operators) {
    const auto* matmul = std::get_if<Matmul>(&op.operation);
    if (matmul == nullptr || !matmul->converts_left) continue;
    Tensor converted = program.tensors[op.operands.front().tensor];
    converted.format = formats::q8_1;
    needed += size_of(converted);
    converters.push_back(&op);
  }
  require_room(device, model.name, needed,
               "use narrower --weights, or a smaller --batch, --input or --output");

  for (const auto& [id, layer] : wanted) {
    progress(checkpoint != nullptr ? "reading the weights" : "drawing random weights",
             std::min(m_arena.size() / needed, 0.99));
    m_matrices[{id, layer}] = make(id, layer, checkpoint);
  }
  make_rotations(constants);
  m_epsilon = static_cast<float>(constants.norm_epsilon);
  m_host_ids = device.allocate_on_host(stored_size(formats::int32, room.sequences, room.prompt + 1));
  for (const Operator* op : converters) {
    const Matrix& input = m_matrices.at({op->operands.front().tensor, 0});
    m_quantized[op->operands.back().tensor] = m_arena.blank(Type::q8_1, input.rows, input.columns);
  }
}

/// A Program gathers like layers into one block wherever they stand, so the model gives their order.
void Runner::order_passes(const Model& model) {
  std::vector<Pass> layers;
  for (std::uint32_t block = 0; block < m_program.blocks.size(); ++block) {
    const Block& run = m_program.blocks[block];
    if (!run.is_layer) continue;
    const auto group = std::ranges::find(model.groups, run.first_layer,
                                         [](const LayerGroup& each) { return each.indices.front(); });
    refuse_if(group == model.groups.end() || std::ssize(group->indices) != run.repeats,
              "its layers store their weights in different formats", weights_remedy);
    for (const Count layer : group->indices) layers.push_back({block, layer});
  }
  std::ranges::sort(layers, {}, &Pass::layer);
  m_passes = {{.block = 0}};
  m_passes.insert(m_passes.end(), layers.begin(), layers.end());
  m_passes.push_back({.block = static_cast<std::uint32_t>(m_program.blocks.size() - 1)});
}

std::vector<Runner::Pass> Runner::passes_of(const Tensor& tensor) const {
  if (!is_lasting(tensor)) return {{tensor.block}};
  std::vector<Pass> passes = m_passes;
  std::erase_if(passes, [&](const Pass& pass) { return pass.block != tensor.block; });
  return passes;
}

std::optional<Count> Runner::layer_of(const Pass& pass) const {
  return m_program.blocks[pass.block].is_layer ? std::optional(pass.layer) : std::nullopt;
}

/// False for what passes between the operators of one stage.
bool Runner::is_stored(TensorId id) const {
  const std::optional<OperatorId> producer = m_program.tensors[id].producer;
  return !producer || std::ranges::any_of(
                          m_stages, [&](const Stage& stage) { return stage.operators.back() == producer; });
}

Bytes Runner::unfused_bytes(const SequenceGroup& group) const {
  Bytes size;
  for (TensorId id = 0; id < m_program.tensors.size(); ++id) {
    const Tensor& tensor = m_program.tensors[id];
    if (tensor.stays_in_kernel && is_stored(id)) size += size_of_copies(m_program, tensor, {{group}});
  }
  return size;
}

Bytes Runner::size_of(const Tensor& tensor) const {
  if (tensor.role != Role::kv_cache) return stored_size(tensor, largest_step());
  return stored_size(tensor.format, checked_multiply(m_room.sequences, m_room.context), tensor.columns);
}

Matrix Runner::make(TensorId id, Count layer, const CheckpointWeights* checkpoint) {
  const Tensor& tensor = m_program.tensors[id];
  const Type type = type_for(tensor);
  if (tensor.role == Role::kv_cache) {
    Matrix cache =
        m_arena.blank(type, m_room.sequences * m_room.context * (tensor.columns / m_head_dim), m_head_dim);
    if (type == Type::int8) cache.scale = int8_cache_range / 127;
    return cache;
  }
  const Count rows = exact_count(evaluate(tensor.rows, largest_step()));
  if (tensor.role != Role::weights) return m_arena.blank(type, rows, tensor.columns);
  if (checkpoint != nullptr) {
    const Matrix matrix = m_arena.blank(type, rows, tensor.columns);
    upload(checkpoint->find(tensor, layer_of({tensor.block, layer})), matrix, m_device);
    return matrix;
  }
  if (const Count first = m_program.blocks[tensor.block].first_layer; layer != first)
    return m_arena.copy_of(m_matrices.at({id, first}));
  // With a variance of 1 / columns, a product's results are as large as its inputs.
  return m_arena.random(type, rows, tensor.columns,
                        rows > 1 ? std::sqrt(3 / static_cast<float>(tensor.columns)) : 1);
}

/// Angles are rounded to fp32 as in transformers, which far into a sequence is enough to matter.
void Runner::make_rotations(const ModelConstants& constants) {
  const Count half = m_head_dim / 2;
  std::vector<float> table(m_room.context * m_head_dim);
  for (Count position = 0; position < m_room.context; ++position) {
    for (Count pair = 0; pair < half; ++pair) {
      const double angle = static_cast<float>(position) * static_cast<float>(constants.frequencies[pair]);
      table[(position * m_head_dim) + pair] = static_cast<float>(std::cos(angle) * constants.rotary_scale);
      table[(position * m_head_dim) + half + pair] =
          static_cast<float>(std::sin(angle) * constants.rotary_scale);
    }
  }
  m_rotations = m_arena.holding(Type::fp32, m_room.context, table);
}

std::span<std::int32_t> Runner::token_ids() const {
  return {static_cast<std::int32_t*>(m_host_ids.get()),
          static_cast<std::size_t>(m_room.sequences * m_room.prompt)};
}

kernels::ConstMatrix Runner::logits() const {
  const auto is_result = [](const Tensor& tensor) {
    return tensor.role == Role::logits && tensor.lifetime == Lifetime::step;
  };
  return m_matrices.at({std::ranges::find_if(m_program.tensors, is_result) - m_program.tensors.begin(), 0});
}

}  // namespace tierline::bench
