#include "tierline/model/module_names.hpp"

#include <algorithm>
#include <array>

#include "tierline/core/text.hpp"

namespace tierline {
namespace {

/// Llama's names, and those that most mixtures of experts share. "|" separates other spellings. Equal names
/// in a row are one tensor.
struct ModuleNaming {
  std::string_view types;
  std::string_view stack = "model.layers";
  std::string_view embedding = "model.embed_tokens";
  std::string_view positions;
  std::string_view head = "lm_head";
  std::string_view matrix_type = "Linear";
  std::string_view attention = "self_attn";
  std::array<std::string_view, 4> qkvo{"q_proj", "k_proj", "v_proj", "o_proj"};
  std::string_view recurrent = "mixer";
  std::string_view mlp = "mlp";
  std::array<std::string_view, 3> gate_up_down{"gate_proj", "up_proj", "down_proj"};
  std::string_view router = "gate";
  bool linear_router = false;
  std::string_view shared = "shared_experts";
  bool joined_delta = false;
  std::string_view prediction_stack;  ///< if they are not numbered on in `stack`
};

constexpr std::array<std::string_view, 4> joined_qkv{"query_key_value", "query_key_value", "query_key_value",
                                                     "dense"};
constexpr std::array<std::string_view, 3> megatron_mlp{"", "dense_h_to_4h", "dense_4h_to_h"};

/// Only the types that depart from the defaults.
constexpr std::array module_namings{
    ModuleNaming{.types = "gpt2",
                 .stack = "transformer.h",
                 .embedding = "transformer.wte",
                 .positions = "transformer.wpe",
                 .matrix_type = "Conv1D",
                 .attention = "attn",
                 .qkvo = {"c_attn", "c_attn", "c_attn", "c_proj"},
                 .gate_up_down = {"", "c_fc", "c_proj"}},
    ModuleNaming{.types = "gptj",
                 .stack = "transformer.h",
                 .embedding = "transformer.wte",
                 .attention = "attn",
                 .qkvo = {"q_proj", "k_proj", "v_proj", "out_proj"},
                 .gate_up_down = {"", "fc_in", "fc_out"}},
    ModuleNaming{.types = "gpt_neox",
                 .stack = "gpt_neox.layers",
                 .embedding = "gpt_neox.embed_in",
                 .head = "embed_out|lm_head",
                 .attention = "attention",
                 .qkvo = joined_qkv,
                 .gate_up_down = megatron_mlp},
    ModuleNaming{.types = "bloom|falcon",
                 .stack = "transformer.h",
                 .embedding = "transformer.word_embeddings",
                 .attention = "self_attention",
                 .qkvo = joined_qkv,
                 .gate_up_down = megatron_mlp},
    ModuleNaming{.types = "opt",
                 .stack = "model.decoder.layers",
                 .embedding = "model.decoder.embed_tokens",
                 .positions = "model.decoder.embed_positions",
                 .qkvo = {"q_proj", "k_proj", "v_proj", "out_proj"},
                 .mlp = "",
                 .gate_up_down = {"", "fc1", "fc2"}},
    ModuleNaming{
        .types = "phi", .qkvo = {"q_proj", "k_proj", "v_proj", "dense"}, .gate_up_down = {"", "fc1", "fc2"}},
    ModuleNaming{.types = "phi3",
                 .qkvo = {"qkv_proj", "qkv_proj", "qkv_proj", "o_proj"},
                 .gate_up_down = {"gate_up_proj", "gate_up_proj", "down_proj"}},
    ModuleNaming{.types = "starcoder2", .gate_up_down = {"", "c_fc", "c_proj"}},
    ModuleNaming{.types = "mixtral|minimax_m2",
                 .mlp = "block_sparse_moe|mlp",
                 .gate_up_down = {"w1|gate_proj", "w3|up_proj", "w2|down_proj"},
                 .linear_router = true},
    ModuleNaming{.types = "qwen2_moe|qwen3_moe", .linear_router = true, .shared = "shared_expert"},
    ModuleNaming{.types = "qwen3_next",
                 .recurrent = "linear_attn",
                 .linear_router = true,
                 .shared = "shared_expert",
                 .joined_delta = true,
                 .prediction_stack = "mtp.layers"},
    ModuleNaming{.types = "qwen3_5|qwen3_5_text|qwen3_5_moe|qwen3_5_moe_text",
                 .recurrent = "linear_attn",
                 .shared = "shared_expert",
                 .prediction_stack = "mtp.layers"},
    ModuleNaming{.types = "gpt_oss",
                 .gate_up_down = {"gate_up_proj", "gate_up_proj", "down_proj"},
                 .router = "router"},
    ModuleNaming{.types = "llama4|llama4_text",
                 .mlp = "feed_forward",
                 .router = "router",
                 .linear_router = true,
                 .shared = "shared_expert"},
    ModuleNaming{.types = "jamba",
                 .recurrent = "mamba",
                 .mlp = "feed_forward",
                 .router = "router",
                 .linear_router = true},
    ModuleNaming{.types = "mamba", .stack = "backbone.layers", .embedding = "backbone.embeddings"},
    ModuleNaming{.types = "nemotron_h",
                 .stack = "backbone.layers|model.layers",
                 .embedding = "backbone.embeddings|model.embeddings",
                 .attention = "mixer",
                 .mlp = "mixer",
                 .prediction_stack = "mtp.layers"},
};

ModuleNaming find_naming(const Model& model, std::string_view decoder_type) {
  ModuleNaming naming;
  for (const ModuleNaming& candidate : module_namings) {
    for (const std::string_view type : split(candidate.types, '|')) {
      if (type == model.family || type == decoder_type) naming = candidate;
    }
  }
  // Transformers has moved the decoder within its vision wrappers, and checkpoints keep every layout.
  if (model.vision_parameters > 0 || !decoder_type.empty()) {
    naming.stack = "model.layers|model.language_model.layers|language_model.model.layers";
    naming.embedding =
        "model.embed_tokens|model.language_model.embed_tokens|language_model.model.embed_tokens";
    naming.head = "lm_head|language_model.lm_head";
  }
  return naming;
}

using Spellings = std::vector<std::string>;

/// Every spelling of `child` within every spelling of its parent.
Spellings spellings_under(const Spellings& parents, std::string_view child) {
  if (child.empty()) return parents;
  Spellings names;
  for (const std::string_view spelling : split(child, '|')) {
    for (const std::string& parent : parents) {
      names.push_back(parent.empty() ? std::string(spelling) : (parent + '.').append(spelling));
    }
  }
  return names;
}

/// Lists the modules of one layer.
class LayerNamer {
 public:
  LayerNamer(const ModuleNaming& naming, Count layer, Spellings path, std::vector<NamedModule>& modules)
      : m_naming(&naming), m_layer(layer), m_path(std::move(path)), m_modules(&modules) {}

  void operator()(Absent /*half*/) const {}

  void operator()(const AttentionMixer& mixer) const {
    const Spellings block = spellings_under(m_path, m_naming->attention);
    const auto& [q, k, v, o] = m_naming->qkvo;
    const Count head = q == k ? mixer.head_dim : 0;
    add(WeightKind::q, block, q, mixer.heads * head);
    add(WeightKind::k, block, k, mixer.kv_heads * head);
    add(WeightKind::v, block, v, mixer.kv_heads * head);
    add(WeightKind::o, block, o);
  }

  void operator()(const LatentMixer& mixer) const {
    const Spellings block = spellings_under(m_path, m_naming->attention);
    if (mixer.query_rank) {
      add(WeightKind::q_down, block, "q_a_proj");
      add(WeightKind::q_up, block, "q_b_proj");
    } else {
      add(WeightKind::q, block, "q_proj");
    }
    add(WeightKind::kv_down, block, "kv_a_proj_with_mqa");
    add(WeightKind::kv_up, block, "kv_b_proj");
    add(WeightKind::o, block, "o_proj");
    if (!mixer.indexer) return;
    add(WeightKind::indexer_q, block, "indexer.wq_b");
    add(WeightKind::indexer_k, block, "indexer.wk");
  }

  void operator()(const MambaMixer& /*mixer*/) const {
    const Spellings block = spellings_under(m_path, m_naming->recurrent);
    add(WeightKind::state_in, block, "in_proj");
    add(WeightKind::state_rates, block, "x_proj");
    add(WeightKind::state_step, block, "dt_proj");
    add(WeightKind::state_out, block, "out_proj");
  }

  void operator()(const Mamba2Mixer& /*mixer*/) const {
    const Spellings block = spellings_under(m_path, m_naming->recurrent);
    add(WeightKind::state_in, block, "in_proj");
    add(WeightKind::state_out, block, "out_proj");
  }

  void operator()(const DeltaMixer& mixer) const {
    const Spellings block = spellings_under(m_path, m_naming->recurrent);
    if (m_naming->joined_delta) {
      add(WeightKind::state_in, block, "in_proj_qkvz", convolved_channels(mixer));
      add(WeightKind::state_gate, block, "in_proj_qkvz", mixer.value_heads * mixer.value_dim);
      add(WeightKind::state_rates, block, "in_proj_ba");
    } else {
      add(WeightKind::state_in, block, "in_proj_qkv");
      add(WeightKind::state_gate, block, "in_proj_z");
      add(WeightKind::state_rates, block, "in_proj_b", mixer.value_heads);
      add(WeightKind::state_rates, block, "in_proj_a", mixer.value_heads);
    }
    add(WeightKind::state_out, block, "out_proj");
  }

  void operator()(const Mlp& mlp) const {
    add_mlp(mlp, {WeightKind::gate, WeightKind::up, WeightKind::down},
            spellings_under(m_path, m_naming->mlp));
  }

  void operator()(const Experts& experts) const {
    using enum WeightKind;
    const Spellings block = spellings_under(m_path, m_naming->mlp);
    add(router, block, m_naming->router);
    if (!m_naming->linear_router) m_modules->back().type = "";

    const std::size_t first = m_modules->size();
    add_mlp(experts.expert, {expert_gate, expert_up, expert_down}, spellings_under(block, "experts.#"));
    for (std::size_t i = first; i < m_modules->size(); ++i) (*m_modules)[i].experts = experts.count;
    if (experts.shared) {
      add_mlp(*experts.shared, {shared_gate, shared_up, shared_down},
              spellings_under(block, m_naming->shared));
    }
  }

 private:
  void add_mlp(const Mlp& mlp, const std::array<WeightKind, 3>& kinds, const Spellings& block) const {
    const auto& [gate, up, down] = m_naming->gate_up_down;
    const Count part_rows = gate == up ? mlp.width : 0;
    if (mlp.gated) add(kinds[0], block, gate, part_rows);
    add(kinds[1], block, up, part_rows);
    add(kinds[2], block, down);
  }

  void add(WeightKind kind, const Spellings& block, std::string_view name, Count part_rows = 0) const {
    Spellings names = spellings_under(block, name);
    const bool continues = m_modules->back().names == names;
    m_modules->push_back({kind, m_layer, std::move(names), m_naming->matrix_type, 0, continues, part_rows});
  }

  const ModuleNaming* m_naming;
  Count m_layer;
  Spellings m_path;
  std::vector<NamedModule>* m_modules;
};

}  // namespace

std::vector<NamedModule> named_modules(const Model& model, std::string_view decoder_type) {
  const ModuleNaming naming = find_naming(model, decoder_type);
  const auto spelt = [](std::string_view name) { return spellings_under({""}, name); };
  std::vector<NamedModule> modules{{WeightKind::embedding, 0, spelt(naming.embedding), "Embedding"},
                                   {WeightKind::head, 0, spelt(naming.head)}};
  if (model.positions > 0)
    modules.push_back({WeightKind::positions, 0, spelt(naming.positions), "Embedding"});

  const auto add_layer = [&](const Layer& layer, Count index, std::string_view stack, Count number) {
    const LayerNamer namer(naming, index, spellings_under(spelt(stack), std::to_string(number)), modules);
    std::visit(namer, layer.mixer);
    std::visit(namer, layer.feed_forward);
  };
  for (const LayerGroup& group : model.groups) {
    for (const Count index : group.indices) add_layer(group.layer, index, naming.stack, index);
  }
  const Count layers = layer_count(model);
  const bool apart = !naming.prediction_stack.empty();
  for (Count i = 0; model.prediction && i < model.prediction->count; ++i) {
    add_layer(model.prediction->layer, layers + i, apart ? naming.prediction_stack : naming.stack,
              apart ? i : layers + i);
  }
  return modules;
}

}  // namespace tierline
