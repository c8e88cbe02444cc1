#include "tierline/model/gguf_architectures.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/names.hpp"
#include "tierline/core/text.hpp"

namespace tierline {

const GgufArchitecture& gguf_architecture(std::string_view name) {
  using enum Wiring;
  using Recurrence = GgufRecurrence;
  using Rotary = GgufRotary;
  static constexpr auto all = std::to_array<GgufArchitecture>({
      {.name = "bloom", .family = "bloom", .rotary = Rotary::none, .gate = GgufGate::none},
      {.name = "cohere2",
       .family = "cohere2",
       .wiring = parallel_shared,
       .window_period = 4,
       .rotary = Rotary::windowed_layers},
      {.name = "deepseek2", .family = "deepseek_v2"},
      {.name = "deepseek32", .family = "deepseek_v32"},
      {.name = "falcon", .family = "falcon", .wiring = parallel_shared, .gate = GgufGate::none},
      {.name = "gemma", .family = "gemma"},
      {.name = "gemma2", .family = "gemma2", .wiring = norm_both, .window_period = 2, .default_window = 4096},
      {.name = "gemma3", .family = "gemma3", .wiring = norm_both, .window_period = 6},
      {.name = "glm4moe", .family = "glm4_moe"},
      {.name = "gpt-oss", .family = "gpt_oss", .window_period = 2},
      {.name = "gpt2", .family = "gpt2", .rotary = Rotary::none, .gate = GgufGate::none},
      {.name = "gptneox", .family = "gpt_neox", .gate = GgufGate::none},
      {.name = "granite", .family = "granite"},
      {.name = "jamba", .family = "jamba", .rotary = Rotary::none, .recurrence = Recurrence::mamba},
      {.name = "llama", .family = "llama"},
      {.name = "llama4",
       .family = "llama4",
       .window_period = 4,
       .default_window = 8192,
       .chunked = true,
       .rotary = Rotary::windowed_layers},
      {.name = "mamba", .family = "mamba", .recurrence = Recurrence::mamba},
      {.name = "minimax-m2", .family = "minimax_m2"},
      {.name = "mistral3", .family = "mistral3"},
      {.name = "nemotron_h",
       .family = "nemotron_h",
       .rotary = Rotary::none,
       .recurrence = Recurrence::mamba2,
       .gate = GgufGate::none},
      {.name = "nemotron_h_moe",
       .family = "nemotron_h",
       .rotary = Rotary::none,
       .recurrence = Recurrence::mamba2,
       .gate = GgufGate::none},
      {.name = "olmo2", .family = "olmo2", .wiring = norm_after, .window_period = 4},
      {.name = "phi2", .family = "phi", .wiring = parallel_shared, .gate = GgufGate::none},
      {.name = "phi3", .family = "phi3", .gate = GgufGate::in_up},
      {.name = "qwen2", .family = "qwen2"},
      {.name = "qwen2moe", .family = "qwen2_moe"},
      {.name = "qwen2vl", .family = "qwen2_vl"},
      {.name = "qwen3", .family = "qwen3"},
      {.name = "qwen35", .family = "qwen3_5", .recurrence = Recurrence::delta},
      {.name = "qwen35moe", .family = "qwen3_5_moe", .recurrence = Recurrence::delta},
      {.name = "qwen3moe", .family = "qwen3_moe"},
      {.name = "qwen3next", .family = "qwen3_next", .recurrence = Recurrence::delta},
      {.name = "starcoder2", .family = "starcoder2", .gate = GgufGate::none},
  });
  const auto* const found = std::ranges::find(all, name, &GgufArchitecture::name);
  if (found != all.end()) return *found;
  const std::string cause = fmt::format("general.architecture {} is not supported", in_quotes(name));
  if (name == "clip") throw InputError(cause, "this is a vision tower; give the language model's file");
  const auto names = names_in(all, &GgufArchitecture::name);
  throw InputError(cause,
                   "tierline reads " + list_of(std::vector<std::string>(names.begin(), names.end()), "and"));
}

}  // namespace tierline
