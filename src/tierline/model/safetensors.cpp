// Which part of the model each tensor of a safetensors checkpoint belongs to.
#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/checkpoint.hpp"
#include "tierline/model/safetensors_shards.hpp"

namespace tierline {
namespace {

bool ends_with_any(std::string_view name, const auto&... endings) { return (name.ends_with(endings) || ...); }

/// Masks and rotary tables, which old checkpoints save and runtimes compute.
bool is_saved_buffer(std::string_view name) {
  return ends_with_any(name, ".attn.bias", ".attention.bias", ".masked_bias", ".causal_mask", "inv_freq",
                       ".cos_cached", ".sin_cached", ".position_ids", ".attn.embed_positions", "rope.freqs");
}

bool is_scale_tensor(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  return last.find("scale") != std::string_view::npos || ends_with_any(last, "absmax", "quant_map", "SCB");
}

bool is_vision_tensor(std::string_view name) {
  if (name.starts_with("model.")) name.remove_prefix(6);
  constexpr auto roots =
      std::to_array<std::string_view>({"visual.", "vision_", "multi_modal_projector.", "mm_projector.",
                                       "pre_mm_projector", "patch_merger.", "image_newline"});
  return std::ranges::any_of(roots, [&](std::string_view root) { return name.starts_with(root); });
}

/// Prediction layers have a module of their own, or are numbered on from the last layer.
bool is_prediction_tensor(std::string_view name, const Model& model) {
  const std::string_view whole_name = name;
  if (name.starts_with("model.")) name.remove_prefix(6);
  if (name.starts_with("mtp")) return true;
  constexpr std::string_view stack = "layers.";
  const std::size_t found = name.find(stack);
  if (found == std::string_view::npos) return false;
  name.remove_prefix(found + stack.size());
  const Count beyond = whole_text_as<Count>(name.substr(0, name.find('.'))).value_or(0) - layer_count(model);
  if (beyond >= (model.prediction ? model.prediction->count : 0)) {
    throw InputError(fmt::format("the tensor {} is beyond the {} that the config declares",
                                 in_quotes(whole_name), count_of(layer_count(model), "layer")),
                     "check that config.json belongs to these weights, or give it alone");
  }
  return beyond >= 0;
}

struct TensorTally {
  StoredSizes sizes;
  Bytes head;  ///< of a plain output head, which is also in `sizes`
  bool has_embedding = false;
  std::array<Count, 3> floats{};  ///< elements of each of `tallied_floats`
  std::string packed;             ///< a matrix that is not of those types, if there is one
};

constexpr std::array<std::pair<std::string_view, Format>, 3> tallied_floats{
    {{"BF16", formats::bf16}, {"F16", formats::fp16}, {"F32", formats::fp32}}};

const auto* tallied_float(std::string_view dtype) {
  return std::ranges::find(tallied_floats, dtype, &std::pair<std::string_view, Format>::first);
}

void add_to_tally(TensorTally& tally, const SafetensorsEntry& tensor, const Model& model) {
  const std::string_view name = tensor.name;
  if (is_saved_buffer(name)) return;
  if (is_vision_tensor(name)) {
    tally.sizes.vision += tensor.size;
    return;
  }
  if (is_prediction_tensor(name, model)) {
    tally.sizes.prediction += tensor.size;
    return;
  }
  tally.sizes.decoder += tensor.size;
  const auto* type = tallied_float(tensor.dtype);
  if (type == tallied_floats.end()) {
    if (tally.packed.empty() && ends_with_any(name, "weight", "weight_packed", "_blocks", "W_q")) {
      tally.packed = fmt::format("{} tensor {}", tensor.dtype, in_quotes(name));
    }
    return;
  }
  if (is_scale_tensor(name)) return;
  tally.floats[type - tallied_floats.begin()] += tensor.elements;
  if (name == "output.weight" || ends_with_any(name, "lm_head.weight", "embed_out.weight")) {
    tally.head = tensor.size;
  }
  tally.has_embedding |=
      ends_with_any(name, "embed_tokens.weight", "embeddings.weight", "wte.weight", "embed_in.weight");
}

void apply_tally(Model& model, TensorTally tally) {
  if (model.tied_head && tally.has_embedding) tally.sizes.decoder = tally.sizes.decoder - tally.head;
  model.stored_sizes = tally.sizes;
  if (const auto* most = std::ranges::max_element(tally.floats); *most > 0) {
    model.dtype = tallied_floats[most - tally.floats.begin()].second;
  }
  if (!tally.packed.empty() && !model.stored_as && !model.unread_quantization) {
    model.unread_quantization = tally.packed + " without a quantization_config";
  }
}

}  // namespace

void add_safetensors(Model& model, const Folder& folder) {
  TensorTally tally;
  const auto add = [&](const SafetensorsEntry& tensor) { add_to_tally(tally, tensor, model); };
  if (!visit_distinct_tensors(folder, add)) return;
  if (tally.sizes.decoder == Bytes{}) {
    throw InputError(folder.name + ": its safetensors files hold no tensor of a language model",
                     "finish the download, or give the checkpoint's config.json alone");
  }
  apply_tally(model, std::move(tally));
}

std::map<std::string, StoredTensor> locate_safetensors(const Folder& folder) {
  std::map<std::string, StoredTensor> tensors;
  visit_stored_tensors(folder, [&](const ByteSource& file, const SafetensorsEntry& entry) {
    const auto* type = tallied_float(entry.dtype);
    tensors[std::string(entry.name)] = {
        file, entry.offset, entry.elements, entry.columns,
        type != tallied_floats.end() ? std::optional(type->second) : std::nullopt};
  });
  return tensors;
}

}  // namespace tierline
