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
  std::string model;                   ///< as MODEL takes it: a path, or a Hub id
  bool model_is_on_hub = false;        ///< only llama.cpp spells the two differently
  std::optional<std::string> weights;  ///< as --weights takes it; set only if it replaces the checkpoint's
  std::optional<std::string> kv;       ///< as --kv takes it

  // Devices are tensor x pipeline x data. The other two degrees divide `tensor`.
  Count tensor = 1;
  Count pipeline = 1;  ///< llama.cpp's layer split
  Count data = 1;      ///< replicas that share nothing
  Count expert = 1;
  Count attention_data = 1;
  std::vector<Count> stage_layers;
  Count hosts = 1;

  std::optional<Count> max_context;    ///< of one sequence
  std::optional<Count> max_sequences;  ///< in one replica
  std::optional<Count> chunk_tokens;   ///< in one step; llama.cpp's micro-batch
  std::optional<Count> page_tokens;
  std::optional<double> memory_fraction;
  bool full_windows = false;  ///< windowed layers keep every token
  bool naive_attention = false;

  std::optional<Count> gpu_layers;
  Count cpu_moe = 0;        ///< limits::layers stands for all
  Bytes offloaded_weights;  ///< for each device
  bool kv_on_host = false;

  std::optional<std::string> draft;  ///< as --draft takes it: "head", "ngram" or a model
  std::optional<Count> draft_tokens;

  friend bool operator==(const Launch&, const Launch&) = default;
};

/// A command line, read.
struct ReadLaunch {
  Launch launch;
  std::vector<std::string> ignored;  ///< flags that were not used, each with its values as typed
  std::vector<std::string> notes;    ///< sentences on what could be carried over only in part
};

/// Reads a vLLM, SGLang or llama.cpp command line as a POSIX shell would split it, and runs nothing.
ReadLaunch read_launch(std::string_view line);

struct LaunchCommand {
  std::string line;                ///< ready to paste into a POSIX shell; empty if the engine has no server
  std::vector<std::string> notes;  ///< sentences on what the line cannot say
};

LaunchCommand write_launch(const Launch& launch);

}  // namespace tierline
