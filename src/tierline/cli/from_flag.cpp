#include "tierline/cli/from_flag.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch.hpp"
#include "tierline/io/environment.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/model/load.hpp"

namespace tierline::cli {
namespace {

/// The shell that the line was meant for would have expanded it.
std::string with_home(const std::string& path) {
  const auto home = environment({"HOME"});
  return home && path.starts_with("~/") ? *home + path.substr(1) : path;
}

/// A server's model may be gated, or on another machine. A preset made from that very id serves as well, and
/// `reference` then becomes its name.
Model load_served_model(std::string& reference, std::vector<std::string>& notes) {
  try {
    return load_model(reference);
  } catch (const InputError& error) {
    for (const std::string_view preset : preset_names()) {
      if (lower_case(hub_id_of_preset(preset)) != lower_case(reference)) continue;
      notes.push_back(
          fmt::format("{} could not be read, so the preset {} stands in for it.", reference, preset));
      reference = preset;
      return load_preset(preset);
    }
    throw InputError("--from: " + error.cause(),
                     error.remedy() + "; or name a model before --from, to use in its place");
  }
}

/// The defaults that follow from the model.
void complete(Launch& launch, const Model& model) {
  // vLLM's data-parallel ranks share the experts, even without expert parallelism.
  if (launch.engine == EngineKind::vllm && launch.data > 1 && routed_experts(model) > 0) {
    launch.tensor *= launch.data;
    if (launch.max_sequences) *launch.max_sequences *= launch.data;
    launch.attention_data = std::exchange(launch.data, 1);
  }
  // --dtype leaves a quantized checkpoint as it is.
  if (model.stored_as || model.unread_quantization) launch.weights.reset();
  if (!launch.max_context) launch.max_context = model.max_context;
}

/// Sequences in one cache take equal parts of it, in whole pieces so that it does not grow.
void share_slots(Launch& launch, Count sequences) {
  if (sequences == 1 || !launch.max_context) return;
  const Count piece = find_profile(name_of(launch.engine)).paging.page_tokens;
  launch.max_context = std::max<Count>(ceil_div(*launch.max_context, piece) / sequences, 1) * piece;
  launch.max_sequences = sequences;
}

void set_flags(Arguments& arguments, const Launch& launch) {
  const auto set = [&](const char* flag, const auto& value) {
    if (!arguments.has(flag)) arguments.set(flag, {fmt::to_string(value)});
  };
  const auto set_given = [&](const char* flag, const auto& value) {
    if (value) set(flag, *value);
  };

  set_given("--weights", launch.weights);
  set_given("--kv", launch.kv);
  if (!launch.stage_layers.empty() && !arguments.has("--pp"))
    set("--stage-layers", fmt::format("{}", fmt::join(launch.stage_layers, ",")));
  set("--tp", launch.tensor);
  set("--pp", launch.pipeline);
  set("--dp", launch.data);
  set("--ep", launch.expert);
  set("--attention-dp", launch.attention_data);
  if (launch.hosts > 1)
    set("--devices-per-host", ceil_div(launch.tensor * launch.pipeline * launch.data, launch.hosts));
  set_given("--max-context", launch.max_context);
  set_given("--max-sequences", launch.max_sequences);
  set_given("--chunk-tokens", launch.chunk_tokens);
  set_given("--page-tokens", launch.page_tokens);
  set_given("--memory-fraction", launch.memory_fraction);
  set_given("--gpu-layers", launch.gpu_layers);
  set_given("--draft", launch.draft);
  if (launch.draft) set_given("--draft-tokens", launch.draft_tokens);
  if (launch.full_windows) set("--full-windows", "on");
  if (launch.naive_attention) set("--attention", name_of(AttentionKernel::naive));
  if (launch.cpu_moe > 0) set("--cpu-moe", launch.cpu_moe);
  if (launch.offloaded_weights.value > 0)
    set("--offload-weights", fmt::format("{}B", launch.offloaded_weights.value));
  if (launch.kv_on_host) set("--offload-kv", "100%");
}

}  // namespace

Model apply_from(Arguments& arguments, StatedDeployment& stated) {
  auto [launch, ignored, notes, version, shared_slots] =
      within("--from", [&] { return read_launch(arguments.text("--from")); });
  const bool is_named = arguments.has("MODEL");
  if (!is_named && launch.model.empty())
    throw InputError("--from: the command line names no model", "name one before --from");
  launch.model = with_home(launch.model);
  if (launch.draft && !arguments.has("--draft") && !find_name(*launch.draft, make_names("head", "ngram"))) {
    launch.draft = with_home(*launch.draft);
    load_served_model(*launch.draft, notes);
  }
  Model model = is_named ? load_model(arguments.text("MODEL")) : load_served_model(launch.model, notes);
  if (!is_named) arguments.set("MODEL", {launch.model});
  complete(launch, model);
  share_slots(launch, std::min(arguments.count("--batch", limits::sequences).value_or(1), shared_slots));
  if (!arguments.has("--engine"))
    arguments.set("--engine",
                  {fmt::format("{}{}{}", name_of(launch.engine), version.empty() ? "" : "@", version)});
  set_flags(arguments, launch);
  stated.ignored = std::move(ignored);
  stated.notes = std::move(notes);
  return model;
}

}  // namespace tierline::cli
