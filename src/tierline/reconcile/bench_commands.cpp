#include "tierline/reconcile/bench_commands.hpp"

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/engine/launch_line.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline {
namespace {

std::string with_program(std::string line, std::string_view old, std::string_view program) {
  const std::size_t place = line.find(old);
  return place == std::string::npos ? "" : line.replace(place, old.size(), program);
}

}  // namespace

EngineKind BenchCommands::kind() const { return timed_engine(m_deployment).kind; }

bool BenchCommands::needs_script() const {
  return kind() == EngineKind::transformers || kind() == EngineKind::torch_compile;
}

std::string BenchCommands::llama_bench() const {
  const Launch launch = launch_for(m_deployment, evaluate(m_deployment));
  LaunchCommand command{"llama-bench"};
  add_text(command, m_names.model_is_on_hub ? "-hf" : "-m", undashed(m_names.model));
  add_count(command, "-fa", launch.naive_attention ? 0 : 1);
  add_count(command, "-ub", launch.chunk_tokens);
  if (const std::string format = lower_case(launch.kv.value_or("")); !format.empty()) {
    for (const char* flag : {"-ctk", "-ctv"})
      add_text(command, flag, format.starts_with("fp") ? "f" + format.substr(2) : format);
  }
  if (is_cpu(m_deployment.machine)) {
    add_count(command, "-ngl", 0);
    add_count(command, "-t", value_of(m_deployment.machine.units));
    return command.line;
  }
  add_count(command, "-ngl", launch.gpu_layers.value_or(offloadable_layers(m_deployment.model)));
  if (launch.cpu_moe > 0) add_count(command, "-ncmoe", launch.cpu_moe);
  add_switch(command, "-nkvo 1", launch.kv_on_host);
  add_switch(command, launch.tensor > 1 ? "-sm tensor" : "-sm none", launch.pipeline == 1);
  return command.line;
}

std::string BenchCommands::script(const Workload& workload) const {
  const Machine& machine = m_deployment.machine;
  LaunchCommand command{fmt::format("python {} {} --batch {} --input {} --output {}", script_file,
                                    shell_word(undashed(m_names.model)), workload.batch, workload.input,
                                    workload.output)};
  add_switch(command, is_cpu(machine) ? "--device cpu" : "--device mps",
             is_cpu(machine) || machine.vendor == "Apple");
  const std::string format = plan_for(m_deployment).numerics.storage.weights.name;
  if (format == "fp32" || format == "bf16" || format == "fp16") add_text(command, "--dtype", format);
  add_switch(command, "--attention eager", m_deployment.attention == AttentionKernel::naive);
  add_switch(command, "--compile", kind() == EngineKind::torch_compile);
  return command.line;
}

/// These take the server's own flags.
std::string BenchCommands::one_batch(const Workload& workload) const {
  const std::string line = server(workload).line;
  const std::string program = kind() == EngineKind::vllm
                                  ? with_program(line, "vllm serve", "vllm bench latency --model")
                                  : with_program(line, "sglang.launch_server", "sglang.bench_one_batch");
  const Parallelism& parallel = m_deployment.parallel;
  return program.empty() || parallel.data * parallel.attention_data > 1
             ? ""
             : fmt::format("{} --batch-size {} --input-len {} --output-len {}", program, workload.batch,
                           workload.input, workload.output);
}

std::string BenchCommands::fixed_batch(const Workload& workload, bool is_cold,
                                       const std::string& file) const {
  if (needs_script())
    return fmt::format("{}{} --times {}", script(workload), is_cold ? " --warm-up 0 --repeats 1" : "", file);
  if (kind() == EngineKind::vllm && !one_batch(workload).empty())
    return fmt::format("{} --num-iters-warmup {} --num-iters {} --output-json {}", one_batch(workload),
                       is_cold ? 0 : 3, is_cold ? 1 : 10, file);
  if (kind() != EngineKind::llama_cpp) return "";
  // Generation starts from an empty cache, unless it is given a depth.
  const std::string program = llama_bench() + (is_cold ? " --no-warmup -r 1" : "") + " -o jsonl";
  const std::string prefill = fmt::format("{} -p {} -n 0 -d {} > {}", program,
                                          workload.input - workload.prefix, workload.prefix, file);
  return workload.output == 1 ? prefill
                              : fmt::format("{} && {} -p 0 -n {} -d {} >> {}", prefill, program,
                                            workload.output - 1, workload.input, file);
}

LaunchCommand BenchCommands::server(const Workload& workload) const {
  Deployment deployment = m_deployment;
  deployment.workload = workload;
  return command_for(m_names, deployment, evaluate(deployment));
}

// With the seed of an earlier run, its prompts would be found in the prefix cache.
std::string BenchCommands::clients(const Workload& workload, const std::string& file,
                                   std::size_t seed) const {
  if (needs_script()) return "";
  const std::string load = fmt::format(
      "--dataset-name random --random-input-len {} --random-output-len {} --max-concurrency {} --num-prompts "
      "{} --seed {}",
      workload.input, workload.output, workload.batch, rounds_of_clients * workload.batch, seed);
  if (kind() == EngineKind::sglang)
    return fmt::format(
        "python -m sglang.bench_serving --backend sglang {} --random-range-ratio 1 --output-file {}", load,
        file);
  const char* address = kind() == EngineKind::llama_cpp ? " --port 8080 --tokenizer TOKENIZER" : "";
  return fmt::format(
      "vllm bench serve --backend openai --model {}{} {} --ignore-eos --save-result --result-filename {}",
      shell_word(undashed(m_names.model)), address, load, file);
}

bool BenchCommands::can_be_traced(const Workload& workload) const {
  if (m_deployment.parallel.pipeline > 1 || m_deployment.speculation) return false;
  const Version version = timed_engine(m_deployment).version;
  return kind() != EngineKind::vllm || (!one_batch(workload).empty() && !(version < parse_version("0.13")));
}

std::pair<std::string, std::string> BenchCommands::torch_trace(const Workload& workload) const {
  if (!can_be_traced(workload)) return {};
  if (needs_script()) return {script(workload) + " --trace trace.json", "trace.json"};
  if (kind() != EngineKind::vllm) return {};
  return {
      one_batch(workload) +
          R"( --profile --profiler-config '{"profiler": "torch", "torch_profiler_dir": "traces", "torch_profiler_record_shapes": true}')",
      "traces/*rank*0*.json.gz"};
}

std::pair<std::string, bool> BenchCommands::profiled_program(const Workload& workload) const {
  if (!can_be_traced(workload)) return {};
  if (needs_script()) return {script(workload) + " --mark", true};
  if (kind() == EngineKind::vllm)
    return {one_batch(workload) + R"( --profile --profiler-config '{"profiler": "cuda"}')", true};
  if (kind() == EngineKind::sglang) return {one_batch(workload), false};
  if (kind() != EngineKind::llama_cpp) return {};
  const bool decodes = workload.output > 1;
  return {fmt::format("{} --no-warmup -r 1 -p {} -n {} -d {}", llama_bench(), decodes ? 0 : workload.input,
                      workload.output - 1, decodes ? workload.input : 0),
          false};
}

}  // namespace tierline
