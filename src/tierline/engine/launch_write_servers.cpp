#include <fmt/format.h>

#include "tierline/core/text.hpp"
#include "tierline/engine/launch_line.hpp"
#include "tierline/io/json.hpp"

namespace tierline {
namespace {

constexpr Count bytes_in_gibibyte = Count{1} << 30U;

/// `program` and the model, after the variable that sets the stages' layers if the engine has one.
LaunchCommand start_server_line(const Launch& launch, std::string_view variable, std::string_view program) {
  LaunchCommand command;
  if (!launch.stage_layers.empty() && !variable.empty()) {
    command.line = fmt::format("{}={} ", variable, fmt::join(launch.stage_layers, ","));
  }
  const ModelParts model = model_parts(command, launch);
  command.line += fmt::format("{} {}", program, shell_word(model.name));
  add_text(command, "--revision", model.revision);
  if (model.file)
    command.notes.push_back(fmt::format("Download {} and give its path as the model.", *model.file));
  return command;
}

std::optional<std::string> torch_type(const std::optional<std::string>& format) {
  if (format == "fp32") return "float32";
  if (format == "fp16") return "float16";
  if (format == "bf16") return "bfloat16";
  return std::nullopt;
}

void note_quantized_checkpoint(LaunchCommand& command, const std::string& format) {
  command.notes.push_back(
      fmt::format("No flag makes the weights {}: name a checkpoint that is quantized so.", format));
}

void add_weight_flags(LaunchCommand& command, const Launch& launch) {
  if (const auto type = torch_type(launch.weights)) {
    add_text(command, "--dtype", type);
  } else if (launch.weights == "fp8") {
    add_text(command, "--quantization", "fp8");
  } else if (launch.weights) {
    note_quantized_checkpoint(command, *launch.weights);
  }
}

/// `spelling` is the engine's name for the cache's format, if it has one.
void add_cache_flag(LaunchCommand& command, const Launch& launch, std::string_view engine,
                    std::string_view flag, const std::optional<std::string>& spelling) {
  add_text(command, flag, spelling);
  // Left alone, the cache has the type of unquantized weights.
  const bool follows_weights = torch_type(launch.kv) && launch.kv == launch.weights;
  note_no_flag(command, launch.kv && !spelling && !follows_weights, engine,
               "a cache in " + launch.kv.value_or(""));
}

void note_llama_cpp_settings(LaunchCommand& command, const Launch& launch, std::string_view engine) {
  note_no_flag(command, launch.naive_attention, engine, "naive attention");
  note_no_flag(command, launch.gpu_layers.has_value(), engine, "running layers on the CPU");
  note_no_flag(command, launch.cpu_moe > 0, engine, "running experts on the CPU");
  note_no_flag(command, launch.kv_on_host, engine, "keeping the whole cache on the host");
}

/// Adds the hosts that one line spans, when it starts `replicas` of the launch's.
void add_hosts(LaunchCommand& command, const Launch& launch, Count replicas, std::string_view further_flags) {
  note_replicas(command, launch.data / replicas);
  const Count hosts = ceil_div(launch.hosts, launch.data / replicas);
  if (hosts > 1 && launch.uses_ray) {
    add_text(command, "--distributed-executor-backend", "ray");
    command.notes.push_back(fmt::format("Join {} hosts in a Ray cluster, and run it on one of them.", hosts));
    return;
  }
  add_degree(command, "--nnodes", hosts);
  if (hosts > 1)
    command.notes.push_back(fmt::format("Run it on each of {} hosts, adding {}.", hosts, further_flags));
}

void add_vllm_degrees(LaunchCommand& command, const Launch& launch) {
  // vLLM's data-parallel ranks share their experts, so they cannot also stand for replicas.
  const bool is_plain =
      launch.attention_data == 1 && launch.expert == 1 && launch.hosts == 1 && !launch.has_experts;
  const Count replicas = is_plain ? launch.data : 1;
  add_degree(command, "--tensor-parallel-size", launch.tensor / launch.attention_data);
  add_degree(command, "--pipeline-parallel-size", launch.pipeline);
  add_degree(command, "--data-parallel-size", launch.attention_data * replicas);
  add_switch(command, "--enable-expert-parallel", launch.expert > 1);
  if (launch.expert > 1 && launch.expert != launch.tensor) {
    command.notes.push_back(
        fmt::format("vLLM deals experts out to all {} ranks, and cannot deal them to {} groups.",
                    launch.tensor, launch.expert));
  }
  add_hosts(command, launch, replicas, "--node-rank and --master-addr, and --headless on all but the first");
}

void add_vllm_draft(LaunchCommand& command, const Launch& launch) {
  if (!launch.draft) return;
  Json settings{{"method", launch.draft == "head" ? "mtp" : "ngram"}};
  if (launch.draft != "head" && launch.draft != "ngram")
    settings = {{"method", "draft_model"}, {"model", *launch.draft}};
  if (launch.draft_tokens) {
    settings["num_speculative_tokens"] = *launch.draft_tokens;
  } else {
    command.notes.emplace_back("Add num_speculative_tokens to --speculative-config.");
  }
  add_text(command, "--speculative-config", settings.dump(-1, ' ', false, Json::error_handler_t::replace));
}

void add_sglang_draft(LaunchCommand& command, const Launch& launch) {
  if (!launch.draft) return;
  if (launch.draft == "head" || launch.draft == "ngram") {
    add_text(command, "--speculative-algorithm", launch.draft == "head" ? "NEXTN" : "NGRAM");
  } else {
    add_text(command, "--speculative-algorithm", "STANDALONE");
    add_text(command, "--speculative-draft-model-path", undashed(*launch.draft));
  }
  if (!launch.draft_tokens) return;
  if (launch.draft != "ngram") {
    add_count(command, "--speculative-num-steps", launch.draft_tokens);
    add_count(command, "--speculative-eagle-topk", 1);
  }
  add_count(command, "--speculative-num-draft-tokens", *launch.draft_tokens + 1);
}

std::optional<Count> sequences_in_each(const Launch& launch, Count groups) {
  return launch.max_sequences ? std::optional(ceil_div(*launch.max_sequences, groups)) : std::nullopt;
}

}  // namespace

LaunchCommand write_vllm_line(const Launch& launch) {
  LaunchCommand command = start_server_line(launch, "VLLM_PP_LAYER_PARTITION", "vllm serve");
  add_weight_flags(command, launch);
  std::optional<std::string> cache = launch.kv == "fp32" ? std::nullopt : torch_type(launch.kv);
  if (launch.kv == "fp8") cache = "fp8";
  add_cache_flag(command, launch, "vLLM", "--kv-cache-dtype", cache);
  add_vllm_degrees(command, launch);
  const auto sequences = sequences_in_each(launch, launch.attention_data);
  add_count(command, "--max-model-len", launch.max_context);
  add_count(command, "--max-num-seqs", sequences);
  add_count(command, "--max-num-batched-tokens", launch.chunk_tokens);
  if (sequences && launch.chunk_tokens && *launch.chunk_tokens < *sequences) {
    command.notes.emplace_back(
        "vLLM will not start until --max-num-batched-tokens is at least --max-num-seqs.");
  }
  add_count(command, "--block-size", launch.page_tokens);
  add_real(command, "--gpu-memory-utilization", launch.memory_fraction);
  add_switch(command, "--disable-hybrid-kv-cache-manager", launch.full_windows);
  if (launch.offloaded_weights.value > 0) {
    add_real(command, "--cpu-offload-gb", launch.offloaded_weights / Bytes{bytes_in_gibibyte});
  }
  add_vllm_draft(command, launch);
  note_llama_cpp_settings(command, launch, "vLLM");
  return command;
}

LaunchCommand write_sglang_line(const Launch& launch) {
  LaunchCommand command =
      start_server_line(launch, "SGLANG_PP_LAYER_PARTITION", "python -m sglang.launch_server --model-path");
  add_weight_flags(command, launch);
  std::optional<std::string> cache = launch.kv == "bf16" ? launch.kv : std::nullopt;
  if (launch.kv == "fp8") cache = "fp8_e4m3";
  add_cache_flag(command, launch, "SGLang", "--kv-cache-dtype", cache);

  // --dp-size counts either attention groups or replicas on one host.
  const Count groups = launch.attention_data;
  const Count replicas = groups == 1 && launch.hosts == 1 ? launch.data : 1;
  add_degree(command, "--tp-size", launch.tensor);
  add_degree(command, "--pp-size", launch.pipeline);
  add_degree(command, "--dp-size", groups * replicas);
  add_switch(command, "--enable-dp-attention", groups > 1);
  add_degree(command, "--ep-size", launch.expert);
  add_hosts(command, launch, replicas, "--node-rank and --dist-init-addr");

  add_count(command, "--context-length", launch.max_context);
  if (const auto each = sequences_in_each(launch, groups))
    add_count(command, "--max-running-requests", *each * groups);
  if (launch.chunk_tokens)
    add_count(command, "--chunked-prefill-size", checked_multiply(*launch.chunk_tokens, groups));
  add_count(command, "--page-size", launch.page_tokens);
  add_real(command, "--mem-fraction-static", launch.memory_fraction);
  add_switch(command, "--disable-hybrid-swa-memory", launch.full_windows);
  if (launch.offloaded_weights.value > 0) {  // it takes only whole numbers
    add_count(command, "--cpu-offload-gb", ceil_div(launch.offloaded_weights.value, bytes_in_gibibyte));
  }
  add_sglang_draft(command, launch);
  note_llama_cpp_settings(command, launch, "SGLang");
  return command;
}

LaunchCommand write_tensorrt_llm_line(const Launch& launch) {
  constexpr std::string_view engine = "TensorRT-LLM";
  LaunchCommand command = start_server_line(launch, "", "trtllm-serve");
  const auto note_setting = [&](const std::string& setting) {
    command.notes.push_back(fmt::format("Set {} in a YAML file, and give that with --config.", setting));
  };
  if (const auto type = torch_type(launch.weights)) {
    note_setting("dtype to " + *type);
  } else if (launch.weights) {
    note_quantized_checkpoint(command, *launch.weights);
  }
  add_cache_flag(command, launch, engine, "--kv_cache_dtype", launch.kv == "fp8" ? launch.kv : std::nullopt);

  const Count groups = launch.attention_data > 1 ? launch.tensor : 1;
  add_degree(command, "--tp_size", launch.tensor);
  add_degree(command, "--pp_size", launch.pipeline);
  add_degree(command, "--ep_size", launch.expert);
  add_switch(command, "--enable_attention_dp", groups > 1);
  if (groups != launch.attention_data) {
    command.notes.push_back(
        fmt::format("{} gives each of the {} ranks its own sequences, and cannot form {} groups.", engine,
                    groups, launch.attention_data));
  }
  note_replicas(command, launch.data);
  if (const Count hosts = ceil_div(launch.hosts, launch.data); hosts > 1) {
    command.notes.push_back(fmt::format(
        "To span {} hosts, run it under trtllm-llmapi-launch with one MPI task for each device.", hosts));
  }

  add_count(command, "--max_seq_len", launch.max_context);
  add_count(command, "--max_batch_size", sequences_in_each(launch, groups));
  add_count(command, "--max_num_tokens", launch.chunk_tokens);
  // Without chunking, a prompt longer than one step is refused.
  add_switch(command, "--enable_chunked_prefill",
             launch.chunk_tokens && *launch.chunk_tokens < launch.max_context.value_or(max_count));
  add_real(command, "--free_gpu_memory_fraction", launch.memory_fraction);
  if (!launch.stage_layers.empty())
    note_setting(fmt::format("pp_partition to [{}]", fmt::join(launch.stage_layers, ", ")));
  if (launch.page_tokens)
    note_setting(fmt::format("kv_cache_config.tokens_per_block to {}", *launch.page_tokens));
  if (launch.draft) note_setting("speculative_config");
  note_no_flag(command, launch.full_windows, engine, "a full cache in windowed layers");
  note_no_flag(command, launch.offloaded_weights.value > 0, engine, "keeping weights on the host");
  note_llama_cpp_settings(command, launch, engine);
  return command;
}

}  // namespace tierline
