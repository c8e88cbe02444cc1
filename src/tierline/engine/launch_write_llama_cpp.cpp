#include <algorithm>

#include <fmt/format.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch_engines.hpp"
#include "tierline/engine/launch_line.hpp"

namespace tierline {
namespace {

constexpr std::string_view llama_title = "llama.cpp";

void add_llama_model(LaunchCommand& command, const Launch& launch) {
  const ModelParts model = model_parts(command, launch);
  const std::string_view hub_flag = model.name.find("://") == std::string::npos ? "-hf" : "-mu";
  add_text(command, launch.model_is_on_hub ? hub_flag : "-m", model.name);
  add_text(command, "-hff", model.file);
  note_no_flag(command, model.revision.has_value(), llama_title, "a revision");
  if (launch.weights) {
    command.notes.push_back(
        fmt::format("No flag makes the weights {}: name a GGUF file that holds them so.", *launch.weights));
  }
}

void add_llama_slots(LaunchCommand& command, const Launch& launch) {
  constexpr Count cell_block = 256;
  const Count slots = launch.max_sequences.value_or(1);
  if (launch.max_context) {
    add_count(command, "-c", checked_multiply(round_up(*launch.max_context, cell_block), slots));
  } else if (slots > 1) {
    command.notes.emplace_back("Without -c, the slots share the model's own context length.");
  }
  // Even one slot is spelt out, since the server would otherwise open four.
  if (launch.max_context || launch.max_sequences) add_count(command, "-np", slots);
  if (launch.chunk_tokens > llama_cpp_batch) add_count(command, "-b", launch.chunk_tokens);
  add_count(command, "-ub", launch.chunk_tokens);
}

void add_llama_cache(LaunchCommand& command, const Launch& launch) {
  if (launch.kv) {
    const std::string format = lower_case(*launch.kv);
    const std::string type = format.starts_with("fp") ? "f" + format.substr(2) : format;
    const bool is_known = std::ranges::count(llama_cpp_cache_types, type) > 0;
    note_no_flag(command, !is_known, llama_title, "a cache in " + format);
    if (is_known) {
      add_text(command, "-ctk", type);
      add_text(command, "-ctv", type);
    }
    if (launch.naive_attention && type.find('q') != std::string::npos) {
      command.notes.emplace_back("llama.cpp will not start with quantized values in the cache and -fa off.");
    }
  }
  add_switch(command, "-nkvo", launch.kv_on_host);
  add_switch(command, "--swa-full", launch.full_windows);
  add_switch(command, "-fa off", launch.naive_attention);
}

void add_llama_placement(LaunchCommand& command, const Launch& launch) {
  // Spelt out, since llama.cpp would otherwise choose a number to fit.
  add_count(command, "-ngl", launch.gpu_layers.value_or(llama_cpp_all_layers));
  add_switch(command, "--cpu-moe", launch.cpu_moe >= limits::layers);
  if (launch.cpu_moe > 0 && launch.cpu_moe < limits::layers)
    add_count(command, "--n-cpu-moe", launch.cpu_moe);

  std::vector<Count> shares(launch.tensor * launch.pipeline, 1);
  if (launch.tensor > 1 && launch.pipeline == 1) {
    add_switch(command, "-sm tensor");
    command.notes.emplace_back("llama.cpp calls -sm tensor experimental.");
  } else if (launch.tensor > 1) {
    command.notes.emplace_back(
        "llama.cpp cannot split both tensors and layers, so the line splits layers only.");
  } else if (!launch.stage_layers.empty()) {
    shares = launch.stage_layers;
    ++shares.back();  // the output head counts as a layer
  }
  if (shares.size() > 1) add_text(command, "-ts", fmt::format("{}", fmt::join(shares, ",")));
}

void add_llama_draft(LaunchCommand& command, const Launch& launch) {
  if (!launch.draft) return;
  const std::string& draft = *launch.draft;
  if (draft == "ngram") {
    add_text(command, "--spec-type", "ngram-simple");
    add_count(command, "--spec-ngram-simple-size-m", launch.draft_tokens);
    return;
  }
  add_text(command, "--spec-type", draft == "head" ? "draft-mtp" : "draft-simple");
  const bool is_on_hub =
      std::ranges::count(draft, '/') == 1 && !draft.ends_with(".gguf") && draft.find_first_of("./~-") != 0;
  if (draft != "head") add_text(command, is_on_hub ? "-hfd" : "-md", undashed(draft));
  add_count(command, "--spec-draft-n-max", launch.draft_tokens);
}

}  // namespace

LaunchCommand write_llama_cpp_line(const Launch& launch) {
  LaunchCommand command{.line = "llama-server"};
  add_llama_model(command, launch);
  add_llama_placement(command, launch);
  add_llama_slots(command, launch);
  add_llama_cache(command, launch);
  add_llama_draft(command, launch);
  note_replicas(command, launch.data);
  if (launch.hosts > launch.data) {
    command.notes.emplace_back("Start rpc-server on each of the other hosts, and list them with --rpc.");
  }
  note_no_flag(command, launch.expert > 1, llama_title, "expert parallelism");
  note_no_flag(command, launch.attention_data > 1, llama_title, "data-parallel attention");
  note_no_flag(command, launch.page_tokens.has_value(), llama_title, "a page size");
  note_no_flag(command, launch.memory_fraction.has_value(), llama_title, "a share of memory");
  note_no_flag(command, launch.offloaded_weights.value > 0, llama_title, "offloading weights by size");
  return command;
}

}  // namespace tierline
