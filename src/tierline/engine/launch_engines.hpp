#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tierline/engine/launch.hpp"
#include "tierline/engine/launch_flags.hpp"

namespace tierline {

ReadLaunch read_vllm_call(const EngineCall& call);
ReadLaunch read_sglang_call(const EngineCall& call);
ReadLaunch read_llama_cpp_call(const EngineCall& call);

/// The part of read_llama_cpp_call that says where weights and cache live.
void read_llama_cpp_placement(FlagReader& flags, Launch& launch);

/// Throws InputError if the flag `name`, which names a file of settings, is given.
void refuse_settings_file(FlagReader& flags, std::string_view name);

/// What vLLM and SGLang spell alike, or have among their aliases: the model, its formats, the tensor and
/// pipeline degrees, hosts and offloaded weights.
Launch read_common_flags(FlagReader& flags, EngineKind engine);

/// The share of memory that the flag `name` gives.
std::optional<double> read_memory_fraction(FlagReader& flags, std::string_view name);

inline constexpr Count most_draft_tokens = 1024;

inline constexpr Count llama_cpp_batch = 2048;  ///< the default of -b, which caps -ub
inline constexpr Count llama_cpp_micro_batch = 512;
inline constexpr Count llama_cpp_all_layers = 999;  ///< unlike "all", older builds take it too
/// Widest first.
inline constexpr auto llama_cpp_cache_types =
    make_names("f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl");

// Effects that several engines' flags share.
inline constexpr std::string_view lora_effect = "adds LoRA adapters, whose memory and work are not counted";
inline constexpr std::string_view eager_effect =
    "turns CUDA graphs off, which frees their memory and slows small steps; the prediction keeps them on";
inline constexpr std::string_view graphs_effect =
    "changes which CUDA graphs are kept; the prediction assumes the engine's default";
inline constexpr std::string_view override_effect = "alters the model's settings, which are read unaltered";
inline constexpr std::string_view context_split_effect =
    "splits each sequence over devices, which is not modelled";
inline constexpr std::string_view spare_experts_effect = "may add copies of experts, which are not counted";
inline constexpr std::string_view overlap_effect =
    "overlaps transfers with arithmetic, which is not modelled";
inline constexpr std::string_view state_format_effect =
    "changes how recurrent state is kept; the prediction assumes the model's default";
inline constexpr std::string_view host_cache_effect =
    "keeps or sends cache outside the device, which is not counted";
inline constexpr std::string_view whole_prompts_effect =
    "runs each prompt in one step; the prediction splits long ones";
inline constexpr std::string_view unread_draft_effect =
    "asks for a kind of draft that cannot be read as a model, so the prediction is without speculation";

}  // namespace tierline
