#include <array>
#include <map>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch_engines.hpp"
#include "tierline/io/json.hpp"

namespace tierline {
namespace {

constexpr auto vllm_flags = std::to_array<EngineFlag>({
    {"--model"},
    {"--revision"},
    {"--config"},
    {"--dtype"},
    {"--quantization -q"},
    {"--kv-cache-dtype"},
    {"--tensor-parallel-size -tp --tp"},
    {"--pipeline-parallel-size -pp --pp"},
    {"--data-parallel-size -dp --dp"},
    {"--enable-expert-parallel -ep", FlagValues::none},
    {.names = "PP_LAYER_PARTITION", .variable = "VLLM_PP_LAYER_PARTITION"},
    {"--nnodes -n"},
    {"--max-model-len"},
    {"--max-num-seqs"},
    {"--max-num-batched-tokens"},
    {"--block-size"},
    {"--gpu-memory-utilization"},
    {"--disable-hybrid-kv-cache-manager", FlagValues::none},
    {"--cpu-offload-gb"},
    {"--speculative-config -sc"},
    {"--spec-method"},
    {"--spec-model --speculative-model"},
    {"--spec-tokens --num-speculative-tokens"},

    {"--enable-lora", FlagValues::none, lora_effect},
    {"--enforce-eager -O0", FlagValues::none, eager_effect},
    {"--compilation-config -cc -O --max-cudagraph-capture-size", FlagValues::one, graphs_effect},
    {"--cudagraph-capture-sizes --cuda-graph-sizes", FlagValues::several, graphs_effect},
    {"--decode-context-parallel-size -dcp --prefill-context-parallel-size -pcp", FlagValues::one,
     context_split_effect, "1"},
    {"--kv-cache-memory-bytes --num-gpu-blocks-override", FlagValues::one,
     "fixes the size of the cache; the prediction sizes it from the share of memory instead"},
    {"--hf-overrides --hf-config-path --rope-scaling", FlagValues::one, override_effect},
    {"--disable-sliding-window", FlagValues::none, override_effect},
    {"--no-enable-chunked-prefill", FlagValues::none, whole_prompts_effect},
    {"--enable-eplb", FlagValues::none, spare_experts_effect},
    {"--enable-dbo", FlagValues::none, overlap_effect},
    {"--mamba-cache-dtype --mamba-ssm-cache-dtype", FlagValues::one, state_format_effect, "auto"},
    {"--kv-transfer-config --kv-offloading-size", FlagValues::one, host_cache_effect},
    {"--kv-cache-dtype-skip-layers", FlagValues::several,
     "keeps some layers' cache unquantized; the prediction has one format for all"},
    {"--offload-group-size --cpu-offload-params", FlagValues::several,
     "chooses which weights stay on the host, which is not modelled", "0"},
    {"--input-len --output-len --batch-size --num-prompts --random-input-len --random-output-len",
     FlagValues::one, "describes the workload, which is not taken from the line"},

    // These are here only so that the model is found beside them.
    {"--headless --async-scheduling --allow-credentials --calculate-kv-scales --language-model-only -O1 -O2 "
     "-O3",
     FlagValues::none},
    {"--served-model-name --api-key --lora-modules --ignore-patterns", FlagValues::several},
});

using DraftSettings = std::map<std::string, std::string>;

Json parse_draft_json(const std::string& text) {
  try {
    return parse_json_object({.text = text});
  } catch (const InputError&) {  // its remedies speak of files
    throw InputError(
        fmt::format("--speculative-config: {} is not a JSON object", in_quotes(text)),
        "check that its quotes survived the shell, or write keys like --speculative-config.method mtp");
  }
}

DraftSettings read_draft_settings(FlagReader& flags) {
  DraftSettings settings;
  for (const GivenFlag& use : flags.take_all("--speculative-config")) {
    const std::string text = FlagReader::value_of(use);
    if (!use.key.empty()) {
      settings[use.key] = text;
      continue;
    }
    const Json object = parse_draft_json(text);
    for (const auto& [key, value] : object.items()) {
      if (!value.is_null()) settings[key] = value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
  if (const auto method = flags.text("--spec-method")) settings["method"] = *method;
  if (const auto model = flags.text("--spec-model")) settings["model"] = *model;
  if (const auto tokens = flags.text("--spec-tokens")) settings["num_speculative_tokens"] = *tokens;
  return settings;
}

std::optional<std::string> vllm_draft(const std::string& method, const std::string& model) {
  if (method.starts_with("ngram") || is_listed(model, "ngram [ngram]")) return "ngram";
  if (method.ends_with("mtp") || (model.empty() && (method.empty() || method == "eagle"))) return "head";
  // Without a method, vLLM too tells these from the name.
  const std::string name = lower_case(model);
  const bool is_a_head = name.find("eagle") != std::string::npos || name.find("medusa") != std::string::npos;
  if (!model.empty() && (method == "draft_model" || (method.empty() && !is_a_head))) return model;
  return std::nullopt;
}

void read_vllm_draft(FlagReader& flags, Launch& launch) {
  DraftSettings settings = read_draft_settings(flags);
  if (settings.empty()) return;
  launch.draft = vllm_draft(settings["method"], settings["model"]);
  if (!launch.draft) {
    for (const auto* name : {"--speculative-config", "--spec-method", "--spec-model", "--spec-tokens"}) {
      flags.put_back(name);
    }
    flags.note(fmt::format("The line {}.", unread_draft_effect));
    return;
  }
  for (const auto& [key, value] : settings) {
    if (key == "num_speculative_tokens") {
      launch.draft_tokens =
          within(key, [text = value] { return parse_engine_count(text, 1, most_draft_tokens); });
    } else if (!is_listed(key, "method model prompt_lookup_min prompt_lookup_max")) {
      flags.note(fmt::format("The speculative setting {} is not used.", in_quotes(key)));
    }
  }
}

}  // namespace

ReadLaunch read_vllm_call(const EngineCall& call) {
  FlagReader flags(call, {.flags = vllm_flags, .is_argparse = true});
  Launch launch = read_common_flags(flags, EngineKind::vllm);
  const Count groups = flags.count("--data-parallel-size", 1, limits::devices).value_or(1);
  if (flags.is_on("--enable-expert-parallel").value_or(false)) {
    launch.tensor *= groups;
    launch.attention_data = groups;
    launch.expert = launch.tensor;
  } else {
    launch.data = groups;
  }

  launch.max_context = flags.count("--max-model-len", 1, limits::tokens, "auto -1");
  if (!launch.max_context) {
    flags.put_back("--max-model-len", "lets vLLM shorten the context until it fits; the prediction does not");
  }
  if (const auto sequences = flags.count("--max-num-seqs", 1, limits::sequences)) {
    launch.max_sequences = *sequences * launch.attention_data;
  }
  launch.chunk_tokens = flags.count("--max-num-batched-tokens", 1, limits::tokens);
  launch.page_tokens = flags.count("--block-size", 1, limits::tokens);
  launch.memory_fraction = read_memory_fraction(flags, "--gpu-memory-utilization");
  launch.full_windows = flags.is_on("--disable-hybrid-kv-cache-manager").value_or(false);
  read_vllm_draft(flags, launch);
  return flags.finish(launch);
}

}  // namespace tierline
