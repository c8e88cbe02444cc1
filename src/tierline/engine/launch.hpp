#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/core/units.hpp"
#include "tierline/engine/engine.hpp"

namespace tierline {

/// What an engine is started with, in tierline's terms. What is empty is left to the engine.
struct Launch {
  EngineKind engine = EngineKind::vllm;
  std::string model;  ///< as MODEL takes it: a path, or ORG/NAME[@REVISION][:VARIANT or /FILE.gguf]
  bool model_is_on_hub = false;  ///< false where a line that was read leaves it open
  /// As --weights takes it; set only if it replaces the checkpoint's. What read_launch puts here holds only
  /// for a checkpoint that is not quantized: under --dtype half, an AWQ checkpoint stays AWQ.
  std::optional<std::string> weights;
  std::optional<std::string> kv;  ///< as --kv takes it

  // Devices are tensor x pipeline x data. The other two degrees divide `tensor`.
  Count tensor = 1;
  Count pipeline = 1;  ///< llama.cpp's layer split
  Count data = 1;      ///< replicas that share nothing
  Count expert = 1;
  Count attention_data = 1;
  std::vector<Count> stage_layers;
  Count hosts = 1;
  bool uses_ray = false;     ///< to join them
  bool has_experts = false;  ///< vLLM cannot then start replicas in one line

  std::optional<Count> max_context;    ///< of one sequence
  std::optional<Count> max_sequences;  ///< in one replica
  std::optional<Count> chunk_tokens;   ///< in one step; llama.cpp's micro-batch
  std::optional<Count> page_tokens;
  std::optional<double> memory_fraction;  ///< as the engine's own flag means it
  bool full_windows = false;              ///< windowed layers keep every token
  bool naive_attention = false;

  std::optional<Count> gpu_layers;  ///< as -ngl counts them, so it may exceed the model's; empty for all
  Count cpu_moe = 0;                ///< limits::layers stands for all
  Bytes offloaded_weights;          ///< for each device
  bool kv_on_host = false;

  std::optional<std::string> draft;  ///< as --draft takes it: "head", "ngram" or a model
  std::optional<Count> draft_tokens;

  friend bool operator==(const Launch&, const Launch&) = default;
};

/// A command line, read.
struct ReadLaunch {
  Launch launch;
  /// Flags that were not used, each with its values as typed, less secrets.
  std::vector<std::string> ignored;
  std::vector<std::string> notes;  ///< sentences on what could be carried over only in part
  std::string version;             ///< from a container image's tag; empty if it has none
  Count shared_slots = 1;          ///< sequences that may share the cache which `launch` gives to one
};

/// Reads a vLLM, SGLang or llama.cpp command line as a POSIX shell would split it, and runs nothing.
/// vLLM's data parallelism without expert parallelism comes back as `data`, with `max_sequences` for one
/// rank, which is right only for a model without experts.
ReadLaunch read_launch(std::string_view line);

struct LaunchCommand {
  std::string line;                ///< ready to paste into a POSIX shell; empty if the engine has no server
  std::vector<std::string> notes;  ///< sentences on what the line cannot say
};

LaunchCommand write_launch(const Launch& launch);

}  // namespace tierline
