// Vision towers. They are counted, since they take room, but not priced.
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/families.hpp"

namespace tierline {
namespace {

/// The sizes of a tower, as doubles so that no product overflows before exact_count() sees it.
class Tower {
 public:
  explicit Tower(const Config& whole) : m_config(whole.find_object("vision_config")) {}

  double operator()(std::string_view key, Count if_absent) const {
    return static_cast<double>(m_config ? m_config->find_count(key).value_or(if_absent) : if_absent);
  }

  [[nodiscard]] std::string type(const char* if_absent) const {
    return m_config ? m_config->find_text("model_type").value_or(if_absent) : if_absent;
  }

  [[nodiscard]] bool has_head() const {
    return !m_config || !m_config->has("vision_use_head") || m_config->flag("vision_use_head");
  }

 private:
  std::optional<Config> m_config;
};

double square(double side) { return side * side; }
double dense_layer(double inputs, double outputs) { return (inputs + 1) * outputs; }
double two_layers(double inputs, double width, double outputs) {
  return dense_layer(inputs, width) + dense_layer(width, outputs);
}

/// A vision transformer's layer: attention, two matrices and two layer norms, all with biases.
double encoder_layer(double hidden, double width) {
  return (4 * dense_layer(hidden, hidden)) + two_layers(hidden, width, hidden) + (4 * hidden);
}

/// The weights that embed patches and their positions.
double patches(const Tower& tower, double hidden, Count image, Count patch) {
  const double side = tower("patch_size", patch);
  return hidden *
         ((tower("num_channels", 3) * square(side)) + square(std::floor(tower("image_size", image) / side)));
}

/// Width and parameters.
struct Encoder {
  double hidden = 0;
  double parameters = 0;
};

Encoder read_encoder(const Tower& tower, const char* usual_type) {
  const std::string type = tower.type(usual_type);
  if (type == "pixtral") {
    const double hidden = tower("hidden_size", 1024);
    const double layer = hidden * ((4 * hidden) + (3 * tower("intermediate_size", 4096)) + 2);
    return {hidden, (hidden * ((tower("num_channels", 3) * square(tower("patch_size", 16))) + 1)) +
                        (tower("num_hidden_layers", 24) * layer)};
  }
  const double hidden = tower("hidden_size", 768);
  const double layer = encoder_layer(hidden, tower("intermediate_size", 3072));
  const double layers = tower("num_hidden_layers", 12) * layer;
  // CLIP adds a class token with its position, and two norms; SigLIP a bias, a norm, and perhaps a pooling
  // head.
  if (type == "clip_vision_model") return {hidden, patches(tower, hidden, 224, 32) + layers + (6 * hidden)};
  if (type == "siglip_vision_model")
    return {hidden, patches(tower, hidden, 224, 16) + layers + (3 * hidden) +
                        (tower.has_head() ? layer - hidden : 0)};
  throw InputError(fmt::format("vision_config: model_type {} is not supported", in_quotes(type)),
                   "tierline counts CLIP, SigLIP and Pixtral towers here");
}

/// Two matrices from the joined outputs of one or more of the tower's layers.
double projector(const Config& whole, double hidden, double text, bool usually_biased) {
  const Json* layers = whole.find("vision_feature_layer");
  const double inputs =
      hidden * static_cast<double>(layers != nullptr && layers->is_array() ? layers->size() : 1);
  const bool bias =
      whole.has("multimodal_projector_bias") ? whole.flag("multimodal_projector_bias") : usually_biased;
  return two_layers(inputs, text, text) - (bias ? 0 : 2 * text);
}

Count llava_tower(const Config& whole, Count text) {
  const Encoder encoder = read_encoder(Tower(whole), "clip_vision_model");
  return exact_count(encoder.parameters + projector(whole, encoder.hidden, static_cast<double>(text), true));
}

Count mistral3_tower(const Config& whole, Count text) {
  const auto [hidden, parameters] = read_encoder(Tower(whole), "pixtral");
  const double merger =
      hidden + square(hidden * static_cast<double>(whole.find_count("spatial_merge_size").value_or(2)));
  return exact_count(parameters + merger + projector(whole, hidden, static_cast<double>(text), false));
}

Count gemma3_tower(const Config& whole, Count text) {
  const auto [hidden, parameters] = read_encoder(Tower(whole), "siglip_vision_model");
  return exact_count(parameters + (hidden * static_cast<double>(text + 1)));
}

Count llama4_tower(const Config& whole, Count text) {
  const Tower tower(whole);
  const double hidden = tower("hidden_size", 768);
  const double width = tower("intermediate_size", 5632);
  const double adapter =
      (width * tower("projector_input_dim", 4096)) + square(tower("projector_output_dim", 4096));
  return exact_count(patches(tower, hidden, 448, 14) + (6 * hidden) +
                     (tower("num_hidden_layers", 34) * encoder_layer(hidden, width)) + adapter +
                     (tower("vision_output_dim", 7680) * static_cast<double>(text)));
}

/// Qwen's towers embed patches of video, and end by merging neighbours through two matrices.
double qwen_ends(const Tower& tower, double hidden, Count patch, double outputs) {
  const double merged = hidden * square(tower("spatial_merge_size", 2));
  return (hidden * tower("in_channels", 3) * tower("temporal_patch_size", 2) *
          square(tower("patch_size", patch))) +
         two_layers(merged, merged, outputs);
}

Count qwen2_tower(const Config& whole, Count /*text*/) {
  const Tower tower(whole);
  const double hidden = tower("embed_dim", 1280);
  return exact_count(qwen_ends(tower, hidden, 14, tower("hidden_size", 3584)) + (2 * hidden) +
                     (tower("depth", 32) * encoder_layer(hidden, hidden * tower("mlp_ratio", 4))));
}

Count qwen2_5_tower(const Config& whole, Count /*text*/) {
  const Tower tower(whole);
  const double hidden = tower("hidden_size", 3584);
  const double width = tower("intermediate_size", 3420);
  const double layer =
      encoder_layer(hidden, width) + dense_layer(hidden, width) - (2 * hidden);  // gated, with RMS norms
  return exact_count(qwen_ends(tower, hidden, 14, tower("out_hidden_size", 3584)) + hidden +
                     (tower("depth", 32) * layer));
}

Count qwen3_5_tower(const Config& whole, Count /*text*/) {
  const Tower tower(whole);
  const double hidden = tower("hidden_size", 1152);
  return exact_count(qwen_ends(tower, hidden, 16, tower("out_hidden_size", 3584)) +
                     (hidden * (tower("num_position_embeddings", 2304) + 3)) +
                     (tower("depth", 27) * encoder_layer(hidden, tower("intermediate_size", 4304))));
}

constexpr std::string_view qwen_vl_defaults =
    R"("hidden_size": 8192, "intermediate_size": 29568, "num_hidden_layers": 80, "num_attention_heads": 64,
       "vocab_size": 152064, "num_key_value_heads": 8, "sliding_window": 4096, "max_window_layers": 80)";

constexpr std::array wrapper_table{
    Wrapper{"llava", "LlavaForConditionalGeneration", "llama", "", Tying::either, llava_tower},
    // Transformers ties Mistral 3's head by default, but the published checkpoints have their own.
    Wrapper{"mistral3", "Mistral3ForConditionalGeneration", "mistral", "", Tying::outer, mistral3_tower},
    Wrapper{"gemma3", "Gemma3ForConditionalGeneration", "gemma3_text", "", Tying::outer_tied, gemma3_tower},
    Wrapper{"llama4", "Llama4ForConditionalGeneration", "llama4_text", "", Tying::either, llama4_tower},
    Wrapper{"qwen2_vl", "Qwen2VLForConditionalGeneration", "qwen2", qwen_vl_defaults, Tying::either,
            qwen2_tower},
    Wrapper{"qwen2_5_vl", "Qwen2_5_VLForConditionalGeneration", "qwen2", qwen_vl_defaults, Tying::either,
            qwen2_5_tower},
    Wrapper{"qwen3_5", "Qwen3_5ForConditionalGeneration", "qwen3_5_text", "", Tying::outer, qwen3_5_tower},
    Wrapper{"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe_text", "", Tying::outer,
            qwen3_5_tower},
};

}  // namespace

std::span<const Wrapper> wrappers() { return wrapper_table; }

}  // namespace tierline
