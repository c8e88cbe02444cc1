#include "tierline/bench/checkpoint_weights.hpp"

#include <array>

#include <fmt/core.h>

#include "tierline/bench/testbed.hpp"
#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"

namespace tierline::bench {
namespace {

constexpr const char* config_alone = "to run it with random weights, give its config.json alone";

/// Without the "model." that most checkpoints put before it.
std::string name_in_checkpoint(const Tensor& weight, std::optional<Count> layer) {
  constexpr auto renamed =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"embedding", "embed_tokens"},
                                                                    {"final_norm", "norm"},
                                                                    {"lm_head", "lm_head"},
                                                                    {"mixer_norm", "input_layernorm"},
                                                                    {"mlp_norm", "post_attention_layernorm"},
                                                                    {"gate_proj", "mlp.gate_proj"},
                                                                    {"up_proj", "mlp.up_proj"},
                                                                    {"down_proj", "mlp.down_proj"}});
  const std::string module = weight.name.substr(0, weight.name.find('.'));
  const auto* found =
      std::ranges::find(renamed, module, &std::pair<std::string_view, std::string_view>::first);
  return (layer ? fmt::format("layers.{}.", *layer) : "") +
         (found != renamed.end() ? std::string(found->second) : "self_attn." + module) +
         weight.name.substr(module.size());
}

bool hold_the_same(const StoredTensor& one, const StoredTensor& other) {
  if (one.format != other.format || one.elements != other.elements) return false;
  constexpr Count piece = Count{1} << 22U;
  const Count size = stored_size(one.format.value_or(formats::int8), 1, one.elements).value;
  for (Count done = 0; done < size; done += piece) {
    const Count length = std::min(piece, size - done);
    if (one.file.read(one.offset + done, length) != other.file.read(other.offset + done, length))
      return false;
  }
  return true;
}

}  // namespace

CheckpointWeights::CheckpointWeights(const std::filesystem::path& folder)
    : m_name(local_folder(folder).name),
      m_config(read_document(folder / "config.json")),
      m_tensors(locate_safetensors(local_folder(folder))) {}

ModelConstants CheckpointWeights::constants(Count head_dim) const {
  const Json config = parse_json_object(m_config);
  return within(m_config.name, [&] { return read_constants(config, head_dim); });
}

const StoredTensor& CheckpointWeights::find(const Tensor& weight, std::optional<Count> layer) const {
  const std::string name = name_in_checkpoint(weight, layer);
  auto found = m_tensors.find("model." + name);
  if (found == m_tensors.end()) found = m_tensors.find(name);
  // A tied table, which is read twice, may be saved under either of its names.
  if (const auto head = m_tensors.find("lm_head.weight");
      weight.consumers.size() > 1 && head != m_tensors.end()) {
    refuse_if(found != m_tensors.end() && !hold_the_same(found->second, head->second),
              m_name + ": the config ties the head to the embedding, but lm_head.weight differs from it",
              "set tie_word_embeddings to false in config.json");
    found = head;
  }
  refuse_if(found == m_tensors.end(), fmt::format("{}: there is no tensor model.{}", m_name, name),
            config_alone);
  const StoredTensor& stored = found->second;
  refuse_if(!stored.format, fmt::format("{}: {} is not fp32, bf16 or fp16", stored.file.name, found->first),
            config_alone);
  refuse_if(stored.columns != weight.columns || stored.elements != weight.rows.factor * weight.columns,
            fmt::format("{}: {} has {} numbers in rows of {}, where the config implies {} x {}",
                        stored.file.name, found->first, display(stored.elements), display(stored.columns),
                        display(weight.rows.factor), display(weight.columns)),
            "check that config.json belongs to these weights");
  return stored;
}

void upload(const StoredTensor& stored, const kernels::Matrix& to, kernels::Device& device) {
  constexpr Count numbers_at_a_time = Count{1} << 20U;
  const kernels::Type type = type_of(stored.format.value_or(Format{})).value_or(to.type);
  const Count stride = row_bytes(type, to.columns);
  const Count share = ceil_div(numbers_at_a_time, to.columns);
  std::vector<float> numbers;
  for (Count row = 0; row < to.rows; row += share) {
    const Count rows = std::min(share, to.rows - row);
    std::string bytes = stored.file.read(stored.offset + (row * stride), rows * stride);
    refuse_if(std::ssize(bytes) < rows * stride, stored.file.name + ": the data is cut off",
              "download the file again");
    if (type != to.type) {
      numbers.resize(rows * to.columns);
      decode(type, bytes.data(), numbers);
      bytes.resize(rows * stride_of(to));
      encode(to.type, numbers, bytes.data());
    }
    copy_now(device, {address_of(to, row), bytes.data(), {std::ssize(bytes)}});
  }
}

}  // namespace tierline::bench
