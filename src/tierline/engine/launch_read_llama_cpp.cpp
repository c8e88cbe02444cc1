#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch_engines.hpp"

namespace tierline {
namespace {

constexpr std::string_view draft_placement_effect =
    "places or stores the draft in its own way, which is not modelled";

constexpr auto llama_flags = std::to_array<EngineFlag>({
    {.names = "--model -m", .variable = "LLAMA_ARG_MODEL"},
    {.names = "--model-url -mu", .variable = "LLAMA_ARG_MODEL_URL"},
    {.names = "--hf-repo -hf -hfr", .variable = "LLAMA_ARG_HF_REPO"},
    {.names = "--hf-file -hff", .variable = "LLAMA_ARG_HF_FILE"},
    {.names = "--models-preset", .variable = "LLAMA_ARG_MODELS_PRESET"},
    {.names = "--ctx-size -c", .variable = "LLAMA_ARG_CTX_SIZE"},
    {.names = "--parallel -np", .variable = "LLAMA_ARG_N_PARALLEL"},
    {.names = "--kv-unified -kvu",
     .values = FlagValues::none,
     .opposites = "-no-kvu",
     .variable = "LLAMA_ARG_KV_UNIFIED"},
    {.names = "--batch-size -b", .variable = "LLAMA_ARG_BATCH"},
    {.names = "--ubatch-size -ub", .variable = "LLAMA_ARG_UBATCH"},
    {.names = "--cache-type-k -ctk", .variable = "LLAMA_ARG_CACHE_TYPE_K"},
    {.names = "--cache-type-v -ctv", .variable = "LLAMA_ARG_CACHE_TYPE_V"},
    {.names = "--kv-offload -kvo",
     .values = FlagValues::none,
     .opposites = "-nkvo",
     .variable = "LLAMA_ARG_KV_OFFLOAD"},
    {.names = "--swa-full", .values = FlagValues::none, .variable = "LLAMA_ARG_SWA_FULL"},
    {.names = "--flash-attn -fa", .variable = "LLAMA_ARG_FLASH_ATTN"},
    {.names = "--gpu-layers --n-gpu-layers -ngl", .variable = "LLAMA_ARG_N_GPU_LAYERS"},
    {.names = "--fit -fit", .variable = "LLAMA_ARG_FIT"},
    {.names = "--cpu-moe -cmoe", .values = FlagValues::none, .variable = "LLAMA_ARG_CPU_MOE"},
    {.names = "--n-cpu-moe -ncmoe", .variable = "LLAMA_ARG_N_CPU_MOE"},
    {.names = "--override-tensor -ot", .variable = "LLAMA_ARG_OVERRIDE_TENSOR"},
    {.names = "--split-mode -sm", .variable = "LLAMA_ARG_SPLIT_MODE"},
    {.names = "--tensor-split -ts", .variable = "LLAMA_ARG_TENSOR_SPLIT"},
    {.names = "--device -dev", .variable = "LLAMA_ARG_DEVICE"},
    {.names = "VISIBLE_DEVICES",
     .variable = "CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GGML_VK_VISIBLE_DEVICES"},
    {.names = "--spec-type", .variable = "LLAMA_ARG_SPEC_TYPE"},
    {.names = "--spec-draft-model --model-draft -md", .variable = "LLAMA_ARG_SPEC_DRAFT_MODEL"},
    {.names = "--spec-draft-hf --hf-repo-draft -hfd -hfrd", .variable = "LLAMA_ARG_SPEC_DRAFT_HF_REPO"},
    {.names = "--spec-draft-n-max --draft --draft-n --draft-max", .variable = "LLAMA_ARG_SPEC_DRAFT_N_MAX"},
    {"--spec-ngram-simple-size-m --spec-ngram-map-k-size-m --spec-ngram-map-k4v-size-m "
     "--spec-ngram-mod-n-max"},

    {"--lora --lora-scaled", FlagValues::several, lora_effect},
    {"--override-kv", FlagValues::one, override_effect},
    {"--no-op-offload", FlagValues::none,
     "makes the CPU multiply host weights in prefill too; the prediction copies them to the GPU"},
    {"--mmproj -mm --mmproj-url -mmu", FlagValues::one,
     "loads a projector, whose memory and work are not counted"},
    {"--rpc", FlagValues::one, "adds devices on other hosts, whose network is not modelled"},
    {"--spec-draft-ngl --gpu-layers-draft --n-gpu-layers-draft -ngld", FlagValues::one,
     draft_placement_effect, "99 999 all auto -1"},
    {"--spec-draft-device --device-draft -devd --spec-draft-override-tensor --override-tensor-draft -otd "
     "--spec-draft-n-cpu-moe --n-cpu-moe-draft -ncmoed --spec-draft-type-k --cache-type-k-draft -ctkd "
     "--spec-draft-type-v --cache-type-v-draft -ctvd --ctx-size-draft -cd",
     FlagValues::one, draft_placement_effect},
    {"--spec-draft-cpu-moe --cpu-moe-draft -cmoed", FlagValues::none, draft_placement_effect},
    {"--spec-default --gpt-oss-20b-default --gpt-oss-120b-default --fim-qwen-1.5b-default "
     "--fim-qwen-3b-default --fim-qwen-7b-default --fim-qwen-7b-spec --fim-qwen-14b-spec "
     "--fim-qwen-30b-default",
     FlagValues::none, "stands for a set of flags, which are not read"},
});

void read_llama_model(FlagReader& flags, Launch& launch) {
  if (const auto repository = flags.text("--hf-repo")) {
    const auto file = flags.text("--hf-file");
    const std::string name = repository->substr(0, repository->find(':'));
    launch.model = repository->ends_with(":latest") ? name : *repository;
    if (file) launch.model = name + "/" + *file;
    launch.model_is_on_hub = true;
    if (launch.model == name)
      flags.note("Without a variant after -hf, llama.cpp takes Q4_K_M if there is one.");
  } else if (const auto url = flags.text("--model-url")) {
    launch.model = *url;
    launch.model_is_on_hub = true;
  } else {
    launch.model = flags.text("--model").value_or("");
  }
}

void read_llama_context(FlagReader& flags, Launch& launch) {
  const Count slots = launch.max_sequences.value_or(1);
  const bool is_unified = flags.is_on("--kv-unified").value_or(false);
  const auto total = flags.count("--ctx-size", slots, max_count, "0");
  if (!total) {
    if (slots > 1) {
      flags.note(
          fmt::format("Without a size from -c, the {} slots share the model's own context length; give "
                      "--max-context to count each slot's part.",
                      slots));
    }
    return;
  }
  // Whichever way slots share a cache, these two multiply to its size.
  if (is_unified && slots > 1) {
    flags.note(
        fmt::format("With a unified cache one sequence may take all {}; the prediction gives each slot an "
                    "equal part.",
                    count_of(*total, "token")));
  }
  launch.max_context = within("--ctx-size", [&] { return require_range(*total / slots, 1, limits::tokens); });
  launch.max_sequences = slots;
}

std::optional<Count> read_llama_micro_batch(FlagReader& flags) {
  const auto micro = flags.count("--ubatch-size", 1, limits::tokens);
  const Count batch = flags.count("--batch-size", 1, limits::tokens).value_or(llama_cpp_batch);
  if (!micro && batch >= llama_cpp_micro_batch) return std::nullopt;
  return std::min(micro.value_or(batch), batch);
}

std::optional<std::string> read_llama_cache_type(FlagReader& flags) {
  const auto rank = [](const std::string& type) {
    return require_name(type, llama_cpp_cache_types, "cache type");
  };
  const auto keys = flags.value("--cache-type-k", rank);
  const auto values = flags.value("--cache-type-v", rank);
  if (!keys && !values) return std::nullopt;
  const std::size_t key_rank = keys.value_or(rank("f16"));
  const std::size_t value_rank = values.value_or(rank("f16"));
  const std::string wider(llama_cpp_cache_types[std::min(key_rank, value_rank)]);
  if (key_rank != value_rank) {
    flags.note(fmt::format("Keys are cached in {} and values in {}; both are counted as {}, the wider.",
                           llama_cpp_cache_types[key_rank], llama_cpp_cache_types[value_rank], wider));
  }
  return wider.starts_with('f') ? "fp" + wider.substr(1) : wider;
}

void read_llama_draft(FlagReader& flags, Launch& launch) {
  const std::string list = flags.text("--spec-type").value_or("none");
  std::optional<std::string> model = flags.text("--spec-draft-hf");
  if (!model) model = flags.text("--spec-draft-model");
  const auto types = split(list, ',');
  const auto any = [&](std::string_view start) {
    return std::ranges::any_of(types, [&](std::string_view type) { return type.starts_with(start); });
  };
  if (any("draft-mtp") || any("mtp")) {
    launch.draft = "head";
  } else if (model && (any("draft-simple") || !any("draft-"))) {
    launch.draft = model;
  } else if (any("ngram") && !any("draft-")) {
    launch.draft = "ngram";
  } else {
    if (list == "none") return;
    flags.put_back("--spec-type", unread_draft_effect);
    flags.put_back("--spec-draft-hf");
    flags.put_back("--spec-draft-model");
    return;
  }
  if (launch.draft == "ngram")
    launch.draft_tokens = flags.count("--spec-ngram-simple-size-m", 1, most_draft_tokens);
  if (!launch.draft_tokens) launch.draft_tokens = flags.count("--spec-draft-n-max", 1, most_draft_tokens);
  if (types.size() > 1 || (any("ngram") && launch.draft != "ngram")) {
    flags.note("The line combines several kinds of draft, of which the prediction counts one.");
  }
  if (model && list == "none")
    flags.note("Some builds of llama.cpp use a draft model only with --spec-type draft-simple.");
}

}  // namespace

ReadLaunch read_llama_cpp_call(const EngineCall& call) {
  FlagReader flags(call, {.flags = llama_flags});
  refuse_settings_file(flags, "--models-preset");
  Launch launch{.engine = EngineKind::llama_cpp};
  read_llama_model(flags, launch);
  launch.max_sequences = flags.count("--parallel", 1, limits::sequences, "-1");
  const bool has_slots = launch.max_sequences.has_value();
  read_llama_context(flags, launch);
  launch.chunk_tokens = read_llama_micro_batch(flags);
  launch.kv = read_llama_cache_type(flags);
  launch.full_windows = flags.is_on("--swa-full").value_or(false);
  launch.naive_attention = !flags.is_on("--flash-attn").value_or(true);
  read_llama_cpp_placement(flags, launch);
  read_llama_draft(flags, launch);
  ReadLaunch read = flags.finish(launch);
  // Without -np, llama-server has four slots in one cache.
  if (call.is_server && !has_slots) read.shared_slots = 4;
  return read;
}

}  // namespace tierline
