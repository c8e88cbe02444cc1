#include "tierline/report/model_report.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/ledger/residency.hpp"
#include "tierline/lower/lower.hpp"
#include "tierline/model/load.hpp"
#include "tierline/report/phase_tables.hpp"

namespace tierline {
namespace {

/// Sizes do not depend on how a device would compute, so no device is needed.
Program lower_for_sizes(const Model& model, const Storage& storage, Count ranks) {
  return lower(model, {.numerics = {.storage = storage}, .tensor_parallel = ranks});
}

std::string describe(const AttentionMixer& mixer) {
  std::string text =
      fmt::format("{} query and {} KV heads of {}", mixer.heads, mixer.kv_heads, mixer.head_dim);
  if (mixer.window) text += fmt::format(", window {}", display(*mixer.window));
  if (mixer.qkv_bias) text += ", biases";
  if (mixer.qk_norm) text += ", QK norm";
  return text;
}

std::string describe(const GatedMlp& mlp) {
  return fmt::format("gated, {} wide{}", display(mlp.width), mlp.bias ? ", biases" : "");
}

Table layer_table(const Model& model) {
  Table table{.path = "layer_groups",
              .title = "Layers",
              .columns = {{"layers", "count"}, {"mixer", "mixer"}, {"feed_forward", "feed-forward"}}};
  const auto in_words = [](const auto& part) { return describe(part); };
  for (const LayerGroup& group : model.groups) {
    table.rows.push_back({"",
                          {Count{std::ssize(group.layers)}, std::visit(in_words, group.mixer),
                           std::visit(in_words, group.feed_forward)}});
  }
  return table;
}

/// Layer groups that differ only in their cache share their rows.
Table weight_table(const Program& program, Count ranks) {
  struct Entry {
    const Tensor* tensor;
    Count copies;
  };
  std::vector<Entry> entries;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role != Role::weights) continue;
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
  const Bytes total = resident_bytes(program, Role::weights);
  for (const auto& [tensor, copies] : entries) {
    const Bytes size = stored_size(*tensor, {}) * copies;
    table.rows.push_back({"",
                          {tensor->name, copies, tensor->rows.factor, tensor->columns,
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
  const Count parameters = parameter_count(lower_for_sizes(model, storage, 1));
  const Bytes weights = resident_bytes(program, Role::weights);
  const Bytes cache = resident_bytes(program, Role::kv_cache, prefill_step(1, context));

  Table inputs = field_table("inputs", "", Audience::programs);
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
  add_field(facts, "active_parameters", "", parameters, Audience::programs);
  add_field(facts, "weight_bytes", "", weights, Audience::programs);
  add_field(facts, "kv_bytes", "", cache, Audience::programs);
  add_field(facts, "kv_bytes_per_token", "cache a token", kv_bytes_per_token(program));

  const std::string where = ranks > 1 ? fmt::format(" on each of {} devices", ranks) : "";
  const Prose verdict{
      .path = "verdict",
      .style = Prose::Style::verdict,
      .sentences = {fmt::format("{} has {} parameters: {} in {}{}.", model.name, display(parameters),
                                display(weights), storage.weights.name, where),
                    fmt::format("One sequence of {} takes {} of {} cache{}.", count_of(context, "token"),
                                display(cache), storage.kv.name, where)}};
  Report report{.command = "model",
                .sections = {verdict, inputs, facts, layer_table(model), weight_table(program, ranks)}};
  add_caveats(report, caveats_for(model, storage, question.weights.has_value(), context));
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
                          {"max_context", "context"}},
              .note = "For any other model of these types, give the path of its config.json."};
  for (const std::string_view name : preset_names()) {
    const Model model = load_preset(name);
    const Storage storage = choose_storage(model, {}, {});
    const Program program = lower_for_sizes(model, storage, 1);
    table.rows.push_back({"",
                          {model.name, model.family, parameter_count(program),
                           std::string(storage.weights.name), resident_bytes(program, Role::weights),
                           kv_bytes_per_token(program), or_unknown(model.max_context)}});
  }
  return {.command = "model", .sections = {table}};
}

}  // namespace tierline
