#include "tierline/report/model_report.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/lower/lower.hpp"
#include "tierline/model/load.hpp"
#include "tierline/program/residency.hpp"
#include "tierline/report/phase_tables.hpp"

namespace tierline {
namespace {

/// Sizes do not depend on how a device would compute, so no device is needed.
Program lower_for_sizes(const Model& model, const Storage& storage, Count ranks) {
  return lower(model, {.numerics = {.storage = storage}, .parallel = {.tensor = ranks}});
}

std::string describe(Absent /*nothing*/) { return "none"; }

std::string describe(const AttentionMixer& mixer) {
  std::string text = fmt::format("{}/{} heads of {}", mixer.heads, mixer.kv_heads, mixer.head_dim);
  if (mixer.window)
    text += fmt::format(", {} of {}", mixer.chunked ? "chunks" : "window", display(*mixer.window));
  return text;
}

std::string describe(const LatentMixer& mixer) {
  return fmt::format("{} heads on a latent of {} + {}{}", mixer.heads, mixer.latent, mixer.rotary_dim,
                     mixer.indexer ? ", top " + display(mixer.indexer->top_k) : "");
}

std::string describe(const MambaMixer& mixer) {
  return fmt::format("Mamba, {} x {} state", display(mixer.width), mixer.state);
}

std::string describe(const Mamba2Mixer& mixer) {
  return fmt::format("Mamba 2, {} x {} x {} state", mixer.heads, mixer.head_dim, mixer.state);
}

std::string describe(const DeltaMixer& mixer) {
  return fmt::format("gated delta, {} x {} x {} state", mixer.value_heads, mixer.key_dim, mixer.value_dim);
}

std::string describe(const Mlp& mlp) {
  return fmt::format("{} wide{}", display(mlp.width), mlp.gated ? ", gated" : "");
}

std::string describe(const Experts& experts) {
  return fmt::format("{} of {} experts, {}{}", experts.top_k, experts.count, describe(experts.expert),
                     experts.shared ? fmt::format("; {} shared", display(experts.shared->width)) : "");
}

Table layer_table(const Model& model) {
  Table table{.path = "layer_groups",
              .title = "Layers",
              .columns = {{"layers", "count"}, {"mixer", "mixer"}, {"feed_forward", "feed-forward"}}};
  const auto in_words = [](const auto& part) { return describe(part); };
  for (const auto& [layer, indices] : model.groups) {
    table.rows.push_back({"",
                          {Count{std::ssize(indices)}, std::visit(in_words, layer.mixer),
                           std::visit(in_words, layer.feed_forward)}});
  }
  return table;
}

/// Like tensors of different layer groups share a row. Each expert is a copy.
Table weight_table(const Program& program, Count ranks) {
  struct Entry {
    const Tensor* tensor;
    Count copies;
  };
  std::vector<Entry> entries;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.lifetime != Lifetime::model) continue;
    auto twin = std::ranges::find_if(entries, [&](const Entry& entry) {
      const Tensor& other = *entry.tensor;
      return other.name == tensor.name && other.rows.factor == tensor.rows.factor &&
             other.columns == tensor.columns && other.format == tensor.format;
    });
    if (twin == entries.end()) twin = entries.insert(twin, {&tensor, 0});
    twin->copies += program.blocks[tensor.block].repeats;
  }

  Table table{.path = "tensors",
              .title = ranks > 1 ? "Weights on one device" : "Weights",
              .columns = {{"name", "tensor"},
                          {"copies", "copies"},
                          {"rows", "rows"},
                          {"columns", "columns"},
                          {"format", "format"},
                          {"bytes", "size"},
                          {"share", "share"}}};
  const Bytes total = weight_bytes(program);
  for (const auto& [tensor, copies] : entries) {
    const Bytes size = stored_size(*tensor, {}) * copies;
    table.rows.push_back({"",
                          {tensor->name, copies * experts_in(*tensor), tensor->rows.factor, tensor->columns,
                           std::string(tensor->format.name), size, Share{size / total}}});
  }
  return table;
}

}  // namespace

Report model_report(const ModelQuestion& question) {
  const Model& model = question.model;
  const Count ranks = question.tensor_parallel;
  const Storage storage = choose_storage(model, question.weights, question.kv);
  const Count context = question.context.value_or(model.max_context.value_or(Workload{}.input));
  const Program program = lower_for_sizes(model, storage, ranks);
  const Program whole = lower_for_sizes(model, storage, 1);
  const Count parameters = parameter_count(whole);
  const Count active = active_parameter_count(whole);
  const Bytes weights = weight_bytes(program);
  const auto per_sequence = [&](Role role) {
    return resident_bytes(program, role, prefill_step(1, context));
  };
  const Bytes cache = per_sequence(Role::kv_cache);

  Table inputs = program_fields("inputs");
  add_field(inputs, "model", "", model.name);
  add_field(inputs, "weights", "", std::string(storage.weights.name));
  add_field(inputs, "kv", "", std::string(storage.kv.name));
  add_field(inputs, "context", "", context);
  add_field(inputs, "tp", "", ranks);

  Table facts = field_table("", "");
  add_field(facts, "model_type", "type", model.family);
  add_field(facts, "layers", "layers", layer_count(model));
  add_field(facts, "hidden_size", "hidden size", model.hidden);
  add_field(facts, "vocabulary", "vocabulary", model.vocabulary);
  add_field(facts, "tied_head", "head tied to embedding", model.tied_head);
  add_field(facts, "max_context", "longest context", or_unknown(model.max_context));
  add_field(facts, "parameters", "", parameters, Audience::programs);
  const auto add_if_any = [&](std::string key, std::string label, auto amount) {
    add_field(facts, std::move(key), std::move(label), amount,
              amount != decltype(amount){} ? Audience::all : Audience::programs);
  };
  add_field(facts, "active_parameters", "active parameters", active,
            active < parameters ? Audience::all : Audience::programs);
  add_field(facts, "weight_bytes", "", weights, Audience::programs);
  add_field(facts, "kv_bytes", "", cache, Audience::programs);
  const Bytes growth = kv_bytes_per_token(program);
  add_if_any("kv_bytes_per_token",
             cache < growth * context ? "cache a token, until windows fill" : "cache a token", growth);
  add_if_any("index_cache_bytes", "the indexer's cache", per_sequence(Role::index_cache));
  add_if_any("state_bytes", "state a sequence", per_sequence(Role::state));
  add_if_any("vision_parameters", "vision parameters", model.vision_parameters);
  add_if_any("vision_bytes", "vision tower", program.idle.vision);
  add_if_any("prediction_parameters", "prediction parameters",
             parameter_count(lower_prediction(model, {.numerics = {.storage = storage}})));
  add_if_any("prediction_bytes", "prediction layers", program.idle.prediction);
  add_field(facts, "sizes_from", "sizes from",
            model.stored_sizes && storage.is_checkpoints ? Label{"tensors", "the checkpoint's tensors"}
                                                         : Label{"shapes", "the model's shapes"});

  const std::string where = ranks > 1 ? fmt::format(" on each of {} devices", ranks) : "";
  const Prose verdict =
      verdict_lines({fmt::format("{} has {} parameters: {} in {}{}.", model.name, display(parameters),
                                 display(weights), storage.weights.name, where),
                     fmt::format("One sequence of {} takes {} of {} cache{}.", count_of(context, "token"),
                                 display(cache), storage.kv.name, where)});
  Report report{.command = "model",
                .sections = {verdict, inputs, facts, layer_table(model), weight_table(program, ranks)}};
  add_caveats(report, caveats_for(model, storage, program, context));
  return report;
}

Report preset_report() {
  Table table{.path = "presets",
              .title = "Presets",
              .columns = {{"name", "preset"},
                          {"model_type", "type"},
                          {"parameters", "parameters"},
                          {"weights", "format"},
                          {"weight_bytes", "weights"},
                          {"kv_bytes_per_token", "cache a token"},
                          {"max_context", "context", Audience::programs}},
              .note =
                  "A cache with windows grows less once they are full. For another model, give its "
                  "config.json, its folder, a GGUF file or its Hugging Face id."};
  for (const std::string_view name : preset_names()) {
    const Model model = load_preset(name);
    const Storage storage = choose_storage(model, {}, {});
    const Program program = lower_for_sizes(model, storage, 1);
    table.rows.push_back(
        {"",
         {model.name, model.family, parameter_count(program), std::string(storage.weights.name),
          weight_bytes(program), kv_bytes_per_token(program), or_unknown(model.max_context)}});
  }
  return {.command = "model", .sections = {table}};
}

}  // namespace tierline
