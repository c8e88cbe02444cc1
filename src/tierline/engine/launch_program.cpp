#include "tierline/engine/launch_program.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <span>
#include <utility>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch_flags.hpp"

namespace tierline {
namespace {

using WordSpan = std::span<const ShellWord>;

struct EngineProgram {
  std::string_view words;
  EngineKind engine;
  bool is_server = true;
};

constexpr auto engine_programs = std::to_array<EngineProgram>({
    {"vllm serve", EngineKind::vllm},
    {"vllm bench latency", EngineKind::vllm, false},
    {"vllm bench throughput", EngineKind::vllm, false},
    {"-m vllm.entrypoints.openai.api_server", EngineKind::vllm},
    {"-m vllm.entrypoints.api_server", EngineKind::vllm},
    {"-m vllm.entrypoints.cli.main serve", EngineKind::vllm},
    {"sglang serve", EngineKind::sglang},
    {"-m sglang.launch_server", EngineKind::sglang},
    {"-m sglang_router.launch_server", EngineKind::sglang},
    {"llama-server", EngineKind::llama_cpp},
    {"llama-cli", EngineKind::llama_cpp, false},
    {"llama-completion", EngineKind::llama_cpp, false},
});

/// Only these are searched for an engine, so that `pkill llama-server` is not taken for a launch.
constexpr std::string_view command_starters =
    "env export set sudo doas nohup exec time timeout nice setsid stdbuf numactl taskset srun mpirun nsys uv "
    "uvx pipx poetry pixi conda mamba micromamba apptainer singularity docker podman nerdctl sh bash zsh py";

/// Every other option of `docker run` takes a value.
constexpr std::string_view container_switches =
    "--rm --detach --interactive --tty --init --privileged --read-only --publish-all --quiet "
    "--no-healthcheck --oom-kill-disable --sig-proxy --replace";

std::string program_name(const ShellWord& word) {
  // A notebook puts "!" before a command.
  std::string name = lower_case(word.text.substr(word.text.find_last_of("/\\!") + 1));
  if (name.ends_with(".exe")) name.resize(name.size() - 4);
  return name;
}

/// Records NAME=value, or PowerShell's $env:NAME=value, and says whether `word` was one.
bool take_assignment(const ShellWord& word, ShellVariables& variables) {
  const std::size_t start = word.text.starts_with("$env:") ? 5 : 0;
  const std::size_t end = word.text.find_first_of("=-/ ", start);
  if (end == std::string::npos || end == start || word.text[end] != '=') return false;
  const std::string value = word.text.substr(end + 1);
  variables[word.text.substr(start, end - start)] = {
      .text = value, .is_unknown = word.is_unknown && value.find_first_of("$`<") != std::string::npos};
  return true;
}

std::optional<EngineCall> match_program(WordSpan words) {
  for (const EngineProgram& program : engine_programs) {
    const auto names = split(program.words, ' ');
    if (words.size() < names.size()) continue;
    if (!std::ranges::equal(words.first(names.size()), names, {}, program_name)) continue;
    const WordSpan rest = words.subspan(names.size());
    // llama.cpp takes only flags, so another word shows that this one named a container or the like.
    if (names.size() == 1 && !rest.empty() && program_name(rest[0]).starts_with("llama-")) continue;
    return EngineCall{program.engine, program.is_server, {rest.begin(), rest.end()}};
  }
  return std::nullopt;
}

/// What the engines' own images run. Takes off `arguments` a word that only chooses the program.
std::string_view image_program(const std::string& image, WordSpan& arguments) {
  const auto has = [&](std::string_view part) { return image.find(part) != std::string::npos; };
  const std::string first = arguments.empty() ? "" : arguments[0].text;
  const bool is_flag = first.starts_with('-');
  if (has("vllm")) {
    if (first == "serve") arguments = arguments.subspan(1);
    const bool is_command =
        is_listed(first, command_starters) || is_listed(first, "vllm python python3 /bin/bash /bin/sh");
    return is_flag || first == "serve" || (has("vllm-openai") && !is_command) ? "vllm serve" : "";
  }
  if (has("sglang")) return is_flag ? "sglang serve" : "";
  if (!has("llama.cpp") || !(is_flag || first.empty())) return "";
  if (!has(":full")) return has(":light") ? "llama-cli" : "llama-server";
  if (!is_listed(first, "--server -s --run -r --run-legacy -l")) return "";
  arguments = arguments.subspan(1);
  return is_listed(first, "--server -s") ? "llama-server" : "llama-cli";
}

/// The version in a tag such as "v0.8.5-cu121" or "server-cuda-b9222", if the image is the engine's own.
std::string version_in(const std::string& image, EngineKind engine) {
  const std::size_t colon = image.rfind(':');
  if (colon == std::string::npos || image.rfind(name_of(engine), colon) == std::string::npos) return "";
  for (const std::string_view part : split(std::string_view(image).substr(colon + 1), '-')) {
    if (part.size() > 1 && part[0] == (engine == EngineKind::llama_cpp ? 'b' : 'v') && is_digit(part[1]))
      return std::string(part);
  }
  return "";
}

/// The command that runs inside `docker run WORDS`, whose variables replace those of the host. Sets `image`.
ShellCommand container_command(WordSpan words, ShellVariables& variables, std::string& image) {
  const ShellVariables host = std::exchange(variables, {});
  image.clear();
  ShellCommand command;
  while (!words.empty() && words[0].text.starts_with('-')) {
    ShellWord value = words[0];
    words = words.subspan(1);
    const std::string name = value.text.substr(0, value.text.find('='));
    if (name != value.text) {
      value.text.erase(0, name.size() + 1);
    } else if (is_listed(name, container_switches) || name.find_first_not_of("-ditPq") == std::string::npos) {
      continue;
    } else if (!words.empty()) {
      value = words[0];
      words = words.subspan(1);
    }
    if (name == "--entrypoint" && !value.text.empty()) command = {value};
    if (name == "--gpus" && value.text.find("device=") != std::string::npos) {
      variables.try_emplace("CUDA_VISIBLE_DEVICES", value);  // only the length of the list is used
    }
    if (is_listed(name, "-e --env") && !take_assignment(value, variables) && host.contains(value.text)) {
      variables[value.text] = host.at(value.text);
    }
  }
  if (words.empty()) return command;
  image = words[0].text;
  WordSpan arguments = words.subspan(1);
  if (command.empty()) {
    for (const std::string_view word : split(image_program(image, arguments), ' ')) {
      if (!word.empty()) command.push_back({.text = std::string(word)});
    }
  }
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

WordSpan after_prompt(WordSpan words) {
  const std::size_t last = words.size() > 1 && words[0].text.starts_with('[') ? 1 : 0;  // [me@box work]$
  if (words.empty()) return words;
  const std::string& end = words[last].text;
  return end.ends_with('$') || end.ends_with('#') || end == "%" ? words.subspan(last + 1) : words;
}

/// The engine that `words` start. A command that runs inside them, in a container or a shell, joins
/// `pending`.
std::optional<EngineCall> search_command(WordSpan words, ShellVariables& variables, std::string& image,
                                         std::deque<ShellCommand>& pending) {
  words = after_prompt(words);
  for (std::string starter; !words.empty(); words = words.subspan(1)) {
    if (take_assignment(words[0], variables)) continue;
    if (auto call = match_program(words)) return call;
    const std::string name = program_name(words[0]);
    if (name == "run" && is_listed(starter, "docker podman nerdctl")) {
      pending.push_front(container_command(words.subspan(1), variables, image));
      break;
    }
    if (is_listed(starter, "sh bash zsh") && name.starts_with('-') && name.ends_with('c') &&
        words.size() > 1) {
      const auto inner = split_commands(words[1].text);
      pending.insert(pending.begin(), inner.begin(), inner.end());
      break;
    }
    if (is_listed(name, command_starters) || name.starts_with("python") || words[0].is_unknown) {
      starter = name;
    } else if (starter.empty()) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace

EngineCall find_engine_call(std::string_view text) {
  const auto commands = split_commands(text);
  std::deque<ShellCommand> pending(commands.begin(), commands.end());
  ShellVariables variables;
  std::string image;
  std::optional<EngineCall> found;
  while (!pending.empty()) {
    const ShellCommand command = std::move(pending.front());
    pending.pop_front();
    std::optional<EngineCall> call = search_command(command, variables, image, pending);
    if (!call) continue;
    if (found) throw InputError("the command line starts more than one engine", "give one command at a time");
    call->version = version_in(image, call->engine);
    call->variables = variables;
    found = std::move(call);
  }
  if (!found) {
    throw InputError(
        "the command line starts no engine whose flags can be read",
        "give a line that runs vllm serve, vllm bench latency, vllm bench throughput, sglang serve, "
        "python -m sglang.launch_server, llama-server, llama-cli or llama-completion");
  }
  return *found;
}

}  // namespace tierline
