#include <array>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch_engines.hpp"

namespace tierline {
namespace {

constexpr auto sglang_flags = std::to_array<EngineFlag>({
    {"--model-path --model"},
    {"--revision"},
    {"--config"},
    {"--dtype"},
    {"--quantization"},
    {"--kv-cache-dtype"},
    {"--tp-size --tensor-parallel-size --tp -tp"},
    {"--pp-size --pipeline-parallel-size --pp -pp"},
    {"--dp-size --data-parallel-size --dp -dp"},
    {"--ep-size --expert-parallel-size --ep -ep"},
    {"--enable-dp-attention", FlagValues::none},
    {"--enable-ep-moe --enable-deepep-moe", FlagValues::none},
    {"--moe-a2a-backend"},
    {.names = "PP_LAYER_PARTITION", .variable = "SGLANG_PP_LAYER_PARTITION"},
    {"--nnodes"},
    {"--context-length"},
    {"--max-running-requests"},
    {"--chunked-prefill-size"},
    {"--page-size"},
    {"--mem-fraction-static"},
    {"--disable-hybrid-swa-memory", FlagValues::none},
    {"--cpu-offload-gb"},
    {"--speculative-algorithm"},
    {"--speculative-draft-model-path --speculative-draft-model --speculative-draft"},
    {"--speculative-num-steps"},
    {"--speculative-eagle-topk"},
    {"--speculative-num-draft-tokens"},

    {"--enable-lora", FlagValues::none, lora_effect},
    {"--lora-paths", FlagValues::several, lora_effect},
    {"--disable-cuda-graph", FlagValues::none, eager_effect},
    {"--cuda-graph-max-bs --cuda-graph-bs", FlagValues::several, graphs_effect},
    {"--max-total-tokens", FlagValues::one,
     "caps the size of the cache; the prediction sizes it from the share of memory instead"},
    {"--swa-full-tokens-ratio --mamba-full-memory-ratio --max-mamba-cache-size", FlagValues::one,
     "divides the cache between kinds of layer, which is not modelled"},
    {"--mamba-ssm-dtype", FlagValues::one, state_format_effect},
    {"--json-model-override-args", FlagValues::one, override_effect, "{}"},
    {"--torchao-config --modelopt-quant", FlagValues::one,
     "quantizes the weights as they load; they are counted as the checkpoint has them unless you give "
     "--weights"},
    {"--attn-cp-size --attention-context-parallel-size --dcp-size", FlagValues::one, context_split_effect,
     "1"},
    {"--moe-dense-tp-size --moe-dp-size", FlagValues::one,
     "splits some layers in a way that is not modelled"},
    {"--enable-dp-lm-head", FlagValues::none, "splits the output head in a way that is not modelled"},
    {"--ep-num-redundant-experts", FlagValues::one, spare_experts_effect, "0"},
    {"--enable-two-batch-overlap --enable-single-batch-overlap", FlagValues::none, overlap_effect},
    {"--enable-hierarchical-cache --enable-lmcache", FlagValues::none, host_cache_effect},
    {"--disaggregation-mode", FlagValues::one, "serves only one phase; the prediction is for both", "null"},
    {"--offload-group-size --kt-weight-path", FlagValues::one,
     "keeps some weights on the host; the prediction has them on the device", "-1"},
    {"--served-model-name --api-key"},
});

/// The degree that the flag `name` gives, which must divide the tensor degree.
Count read_dividing_degree(FlagReader& flags, std::string_view name, Count tensor) {
  const auto parse = [&](const std::string& text) {
    const Count degree = parse_engine_count(text, 1, limits::devices);
    if (tensor % degree != 0) {
      throw InputError(fmt::format("{} does not divide --tp-size {}", degree, tensor),
                       "set --tp-size to the number of all the devices that share the experts");
    }
    return degree;
  };
  return flags.value(name, parse).value_or(1);
}

void read_sglang_degrees(FlagReader& flags, Launch& launch) {
  if (flags.is_on("--enable-dp-attention").value_or(false)) {
    launch.attention_data = read_dividing_degree(flags, "--dp-size", launch.tensor);
  } else {
    launch.data = flags.count("--dp-size", 1, limits::devices).value_or(1);
  }
  // Either of these makes SGLang raise the expert degree to the tensor degree.
  const bool has_switch = flags.is_on("--enable-ep-moe").value_or(false);
  const bool has_backend = flags.text("--moe-a2a-backend").value_or("none") != "none";
  launch.expert = read_dividing_degree(flags, "--ep-size", launch.tensor);
  if (has_switch || has_backend) launch.expert = launch.tensor;
}

std::optional<std::string> sglang_draft(const std::string& algorithm, const std::string& path,
                                        const std::string& target) {
  if (algorithm == "ngram") return "ngram";
  if (algorithm == "standalone" && !path.empty()) return path;
  // A model's own head may also be given as a checkpoint of its own, with NextN in the name.
  const bool is_own_head =
      path.empty() || path == target || lower_case(path).find("nextn") != std::string::npos;
  if (is_listed(algorithm, "nextn mtp") || (algorithm == "eagle" && is_own_head)) return "head";
  return std::nullopt;
}

void read_sglang_draft(FlagReader& flags, Launch& launch) {
  const std::string algorithm = lower_case(flags.text("--speculative-algorithm").value_or("none"));
  if (algorithm == "none") return;
  launch.draft =
      sglang_draft(algorithm, flags.text("--speculative-draft-model-path").value_or(""), launch.model);
  if (!launch.draft) {
    flags.put_back("--speculative-algorithm", unread_draft_effect);
    flags.put_back("--speculative-draft-model-path");
    return;
  }
  if (algorithm != "ngram")
    launch.draft_tokens = flags.count("--speculative-num-steps", 1, most_draft_tokens);
  // This count includes the token that the draft starts from.
  const auto verified = flags.count("--speculative-num-draft-tokens", 2, most_draft_tokens + 1);
  if (verified && !launch.draft_tokens) launch.draft_tokens = *verified - 1;
  if (flags.count("--speculative-eagle-topk", 1, most_draft_tokens).value_or(1) > 1) {
    flags.put_back("--speculative-eagle-topk",
                   "drafts a tree; the prediction is for one chain of the same depth");
  }
}

}  // namespace

ReadLaunch read_sglang_call(const EngineCall& call) {
  FlagReader flags(call, {.flags = sglang_flags, .is_argparse = true});
  Launch launch = read_common_flags(flags, EngineKind::sglang);
  read_sglang_degrees(flags, launch);

  // SGLang divides both of these among the attention groups, and drops the remainder.
  const Count groups = launch.attention_data;
  if (const auto sequences = flags.count("--max-running-requests", groups, limits::sequences)) {
    launch.max_sequences = *sequences / groups * groups;
  }
  if (const auto tokens = flags.count("--chunked-prefill-size", groups, limits::tokens, "-1 0")) {
    launch.chunk_tokens = *tokens / groups;
  } else {
    flags.put_back("--chunked-prefill-size", whole_prompts_effect);
  }
  launch.max_context = flags.count("--context-length", 1, limits::tokens);
  launch.page_tokens = flags.count("--page-size", 1, limits::tokens);
  launch.memory_fraction = read_memory_fraction(flags, "--mem-fraction-static");
  launch.full_windows = flags.is_on("--disable-hybrid-swa-memory").value_or(false);
  read_sglang_draft(flags, launch);
  return flags.finish(launch);
}

}  // namespace tierline
