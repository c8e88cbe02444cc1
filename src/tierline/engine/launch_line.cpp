#include "tierline/engine/launch_line.hpp"

#include <fmt/core.h>

#include "tierline/core/text.hpp"

namespace tierline {

void add_switch(LaunchCommand& command, std::string_view flag, bool is_wanted) {
  if (is_wanted) command.line += fmt::format(" {}", flag);
}

void add_text(LaunchCommand& command, std::string_view flag, const std::optional<std::string>& value) {
  if (value) command.line += fmt::format(" {} {}", flag, shell_word(*value));
}

void add_count(LaunchCommand& command, std::string_view flag, std::optional<Count> value) {
  if (value) add_text(command, flag, std::to_string(*value));
}

void add_real(LaunchCommand& command, std::string_view flag, std::optional<double> value) {
  if (value) add_text(command, flag, fmt::format("{}", *value));
}

void add_degree(LaunchCommand& command, std::string_view flag, Count degree) {
  if (degree > 1) add_count(command, flag, degree);
}

void note_no_flag(LaunchCommand& command, bool is_wanted, std::string_view engine, std::string_view what) {
  if (is_wanted)
    command.notes.push_back(fmt::format("{} has no flag for {}, so the line is without it.", engine, what));
}

void note_replicas(LaunchCommand& command, Count replicas) {
  if (replicas == 1) return;
  command.notes.push_back(fmt::format(
      "The line starts one replica: run {} of them, each with its own devices and port.", replicas));
}

std::string undashed(const std::string& path) { return path.starts_with('-') ? "./" + path : path; }

ModelParts model_parts(LaunchCommand& command, const Launch& launch) {
  if (launch.model.empty()) {
    command.notes.emplace_back("Replace MODEL with the model's path or name.");
    return {.name = "MODEL"};
  }
  ModelParts parts{.name = undashed(launch.model)};
  std::string& name = parts.name;
  if (!launch.model_is_on_hub || name.find("://") != std::string::npos) return parts;
  if (const std::size_t at = name.find('@'); at != std::string::npos) {
    // Before a file, only a pull request's revision has slashes of its own.
    std::size_t end = name.find(':', at);
    if (name.ends_with(".gguf")) end = name.find('/', at + (name.find("@refs/pr/") == at ? 9 : 0));
    parts.revision = name.substr(at, end - at).substr(1);
    name.erase(at, end - at);
  }
  if (const std::size_t slash = name.find('/', name.find('/') + 1); slash != std::string::npos) {
    parts.file = name.substr(slash + 1);
    name.resize(slash);
  }
  return parts;
}

LaunchCommand write_launch(const Launch& launch) {
  switch (launch.engine) {
    case EngineKind::vllm: return write_vllm_line(launch);
    case EngineKind::sglang: return write_sglang_line(launch);
    case EngineKind::tensorrt_llm: return write_tensorrt_llm_line(launch);
    case EngineKind::llama_cpp: return write_llama_cpp_line(launch);
    case EngineKind::transformers:
    case EngineKind::torch_compile:
    case EngineKind::fsdp:
    case EngineKind::torchtitan:
    case EngineKind::megatron: break;
  }
  return {};
}

}  // namespace tierline
