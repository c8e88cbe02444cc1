#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tierline/engine/launch.hpp"

namespace tierline {

// What the writers of all the engines' lines share.

/// Appends `flag` if `is_wanted`.
void add_switch(LaunchCommand& command, std::string_view flag, bool is_wanted = true);
/// Appends `flag` and its value, quoted, if there is a value.
void add_text(LaunchCommand& command, std::string_view flag, const std::optional<std::string>& value);
void add_count(LaunchCommand& command, std::string_view flag, std::optional<Count> value);
void add_real(LaunchCommand& command, std::string_view flag, std::optional<double> value);
/// Leaves out a degree of 1, which is every engine's default.
void add_degree(LaunchCommand& command, std::string_view flag, Count degree);

/// Notes that `engine` has no flag for `what`, if `is_wanted`.
void note_no_flag(LaunchCommand& command, bool is_wanted, std::string_view engine, std::string_view what);
/// Notes that the line starts one of `replicas`, if there are several.
void note_replicas(LaunchCommand& command, Count replicas);

/// `path` in a form that no program takes for a flag.
std::string undashed(const std::string& path);

/// A model's name, taken apart as the engines want it.
struct ModelParts {
  std::string name;  ///< a path, or ORG/NAME[:VARIANT]
  std::optional<std::string> revision;
  std::optional<std::string> file;
};

/// A missing model becomes the word MODEL, with a note.
ModelParts model_parts(LaunchCommand& command, const Launch& launch);

LaunchCommand write_vllm_line(const Launch& launch);
LaunchCommand write_sglang_line(const Launch& launch);
LaunchCommand write_tensorrt_llm_line(const Launch& launch);
LaunchCommand write_llama_cpp_line(const Launch& launch);

}  // namespace tierline
