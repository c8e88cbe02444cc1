#include "tierline/model/gguf.hpp"

#include <algorithm>
#include <charconv>
#include <memory>

#include <fmt/format.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/ggml.hpp"
#include "tierline/model/ggml_mixes.hpp"
#include "tierline/model/gguf_reader.hpp"
#include "tierline/model/gguf_split.hpp"

namespace tierline {
namespace gguf_model {
namespace {

Wiring read_wiring(const GgufReader& in) {
  // Falcon-40B has a norm for each half, and GPT-NeoX says which way it is wired.
  if (in.has("blk.0.attn_norm_2.weight") || in.find_count("use_parallel_residual") == 1)
    return Wiring::parallel;
  return in.architecture().wiring;
}

/// Everything outside the layers.
Model read_ends(GgufReader& in) {
  Model model{.hidden = in.count("embedding_length"),
              .vocabulary = in.tensor("token_embd.weight").shape[1],
              .wiring = read_wiring(in)};
  in.matrix("token_embd", {model.hidden, model.vocabulary}, {WeightKind::embedding});
  model.tied_head = !in.has("output.weight");
  if (!model.tied_head) in.matrix("output", {model.hidden, model.vocabulary}, {WeightKind::head});
  model.head_bias = in.optional_vector("output.bias", model.vocabulary);
  in.vector("output_norm.weight", model.hidden);
  model.norm_bias = in.optional_vector("output_norm.bias", model.hidden);
  model.embedding_norm = in.optional_vector("token_embd_norm.weight", model.hidden);
  if (model.embedding_norm && model.norm_bias) in.vector("token_embd_norm.bias", model.hidden);
  if (in.has("position_embd.weight")) {
    model.positions = in.tensor("position_embd.weight").shape[1];
    in.matrix("position_embd", {model.hidden, model.positions}, {WeightKind::positions});
  }
  for (const char* name : {"rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"})
    in.buffer(name);
  const Count context = in.find_count("context_length", max_count).value_or(0);
  if (context > 0) model.max_context = std::min(context, limits::tokens);
  return model;
}

/// Some files declare prediction layers and leave their tensors out.
std::optional<Prediction> read_prediction(GgufReader& in, const Model& model, Count first, Count end) {
  std::optional<Prediction> prediction;
  for (Count index = first; index < end; ++index) {
    in.enter(index);
    if (!in.has("nextn.eh_proj.weight")) break;
    in.matrix("nextn.eh_proj", {2 * model.hidden, model.hidden}, {WeightKind::positions});
    const bool own_tables = in.has("nextn.embed_tokens.weight") && in.has("nextn.shared_head_head.weight");
    if (own_tables) {
      in.matrix("nextn.embed_tokens", {model.hidden, model.vocabulary}, {WeightKind::embedding});
      in.matrix("nextn.shared_head_head", {model.hidden, model.vocabulary}, {WeightKind::head});
    }
    prediction = {read_gguf_layer(in, model), index - first + 1, own_tables};
  }
  return prediction;
}

/// N of "blk.N.", or -1.
Count block_of(std::string_view name) {
  Count block = -1;
  if (name.starts_with("blk.")) std::from_chars(name.data() + 4, name.data() + name.size(), block);
  return block;
}

void add_sizes(Model& model, const GgufHeader& header, const GgufReader& in, Count layers, Count blocks) {
  StoredSizes sizes;
  for (const auto& [name, tensor] : header.tensors) {
    if (block_of(name) >= layers && block_of(name) < blocks) {
      sizes.prediction += tensor.size;
    } else if (in.claimed(name)) {
      sizes.decoder += tensor.size;
    } else if (name.starts_with("v.") ||
               name.starts_with("mm.")) {  // Ollama keeps the tower in the same file
      sizes.vision += tensor.size;
      model.vision_parameters = checked_add(model.vision_parameters, elements_of(tensor));
    } else {
      throw InputError(fmt::format("tensor {} has no place in a {} model of {}", in_quotes(name),
                                   in.architecture().name, count_of(layers, "layer")),
                       "this variant of the architecture is not supported");
    }
  }
  model.stored_sizes = sizes;
}

/// llama.cpp gives one name to some types that Hugging Face tells apart.
std::string family_of(const GgufHeader& header, const GgufArchitecture& architecture) {
  const auto has = [&](std::string_view end) {
    return std::ranges::any_of(header.tensors, [&](const auto& entry) { return entry.first.ends_with(end); });
  };
  if (architecture.name == "llama" && has(".ffn_gate_inp.weight")) return "mixtral";
  if (architecture.name == "deepseek2" && has(".exp_probs_b.bias")) return "deepseek_v3";
  return std::string(architecture.family);
}

/// The types of the matrices, the one with most bytes first.
std::vector<std::string_view> matrix_types(const GgufHeader& header) {
  std::map<std::string_view, Bytes> sizes;
  for (const auto& [name, tensor] : header.tensors) sizes[tensor.type.name] += tensor.size;
  if (sizes.size() > 1) sizes.erase(formats::fp32.name);
  std::vector<std::string_view> names;
  names.reserve(sizes.size());
  for (const auto& [name, size] : sizes) names.push_back(name);
  std::ranges::stable_sort(names, std::greater(), [&](std::string_view name) { return sizes.at(name); });
  return names;
}

bool follows(const WeightScheme& scheme, const Model& model, const GgufTypes& types) {
  return std::ranges::all_of(types, [&](const auto& entry) {
    const auto& [site, stored] = entry;
    if (site.second == WeightKind::vector) return true;
    const auto encoding = scheme.encode(model, {site.second, site.first, stored.columns});
    return encoding && encoding->format == stored.format;
  });
}

/// The file's label if its tensors bear that out, else its types: "mxfp4+q8_0".
std::string scheme_name(const Model& model, const GgufHeader& header, const GgufTypes& types) {
  const auto label = gguf_count(header, "general.file_type", max_count);
  const auto mixes = ggml_mixes();
  const auto mix = std::ranges::find(mixes, label.value_or(-1), &GgmlMix::file_type);
  if (mix != mixes.end() && follows(ggml_schemes()[mix - mixes.begin()], model, types))
    return std::string(mix->name);
  const auto names = matrix_types(header);
  const std::string joined = fmt::format("{}", fmt::join(names, "+"));
  // The mix called q4_0 has a head of another type.
  const auto namesake = std::ranges::find(mixes, joined, &GgmlMix::name);
  const bool differs =
      namesake != mixes.end() && !follows(ggml_schemes()[namesake - mixes.begin()], model, types);
  return differs ? "pure " + joined : joined;
}

WeightScheme stored_scheme(std::string name, const GgufTypes& stored) {
  const auto encode = [types = std::make_shared<const GgufTypes>(stored)](const Model&,
                                                                          const WeightSite& site) {
    auto found = types->find({site.layer, site.kind});
    // Only a prediction layer can ask for what it lacks, and borrows the model's.
    if (found == types->end()) found = types->find({0, site.kind});
    return found == types->end() ? std::nullopt : std::optional(ggml_encoding(found->second.format));
  };
  return {.name = std::move(name), .encode = encode, .plain = formats::fp16};
}

Format dtype_of(const GgufHeader& header) {
  const auto names = matrix_types(header);
  if (names.front() == formats::fp32.name) return formats::fp32;
  return std::ranges::count(names, formats::bf16.name) > 0 ? formats::bf16 : formats::fp16;
}

void note_window(Model& model, const GgufReader& in) {
  const GgufArchitecture& architecture = in.architecture();
  const auto window = in.find_count("attention.sliding_window");
  if (!window && architecture.default_window > 0) {
    model.defaults.push_back(fmt::format("attention.sliding_window = {}", architecture.default_window));
  }
  if (window && *window > 0 && architecture.window_period == 0 &&
      *window < model.max_context.value_or(max_count)) {
    model.warnings.push_back(
        fmt::format("The cache follows the file's window of {} tokens, but llama.cpp ignores that for {} and "
                    "caches the whole context.",
                    display(*window), architecture.name));
  }
}

Model read_model(const GgufSet& set) {
  GgufReader in(set.header);
  if (in.find_count("attention.causal") == 0) {
    throw InputError("attention.causal is false, so this is an encoder",
                     "tierline prices models that generate text");
  }
  Model model = read_ends(in);
  model.name = set.name;
  model.family = family_of(set.header, in.architecture());
  note_window(model, in);

  const Count blocks = in.count("block_count", limits::layers);
  const Count layers = blocks - in.find_count("nextn_predict_layers", blocks - 1).value_or(0);
  std::vector<Layer> stack;
  for (Count index = 0; index < layers; ++index) {
    in.enter(index);
    stack.push_back(read_gguf_layer(in, model));
  }
  model.groups = group_layers(stack);
  model.prediction = read_prediction(in, model, layers, blocks);

  add_sizes(model, set.header, in, layers, blocks);
  model.dtype = dtype_of(set.header);
  model.state_dtype = formats::fp32;  // llama.cpp has no other
  model.stored_as = stored_scheme(scheme_name(model, set.header, in.types()), in.types());
  return model;
}

}  // namespace
}  // namespace gguf_model

Model read_gguf(const Folder& folder, const std::string& file) {
  const GgufSet set = read_gguf_set(folder, file);
  return within(set.place, [&] { return gguf_model::read_model(set); });
}

}  // namespace tierline
