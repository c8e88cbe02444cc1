// Benchmarks give a time, and nothing of what fills it.
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/profile/table_reader.hpp"
#include "tierline/reconcile/comparers.hpp"
#include "tierline/reconcile/identity.hpp"
#include "tierline/serve/serving.hpp"

namespace tierline {
namespace {

using FileSettings = std::map<std::string, std::string>;

std::string setting_in(const FileSettings& settings, const std::string& key) {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : lower_case(found->second);
}

void finish_fixed_batch(Comparison& comparison) {
  const Deployment& deployment = comparison.deployment;
  const Evaluation evaluation = evaluate(deployment);
  const Phase& phase = evaluation.phases[comparison.phase];
  comparison.label = label_of(deployment.workload, comparison.phase);
  comparison.is_calibrating = true;
  comparison.capacity = evaluation.capacity;
  comparison.estimate = estimates_of(deployment, evaluation)[comparison.phase];
  add_ledger(comparison, phase, listing_of(evaluation, comparison.phase));
  comparison.gap = estimated_gap(
      comparison, estimator_for(deployment).time(jobs_of(deployment, evaluation)[comparison.phase]),
      phase.floor);
}

/// "qwen2 7B Q4_K - Medium" is q4_k_m, and "llama 8B IQ4_XS - 4.25 bpw" iq4_xs.
std::optional<std::string> weights_named(const std::string& description) {
  std::string text = lower_case(description);
  for (const auto& [words, letters] :
       {std::pair("q2_k - medium", "q2_k"), std::pair("iq3_s mix", "iq3_m"), std::pair(" - medium", "_m"),
        std::pair(" - small", "_s"), std::pair(" - large", "_l"), std::pair(" f16", " fp16"),
        std::pair(" f32", " fp32")}) {
    if (const std::size_t place = text.find(words); place != std::string::npos)
      text.replace(place, std::string_view(words).size(), letters);
  }
  for (const std::string_view word : words_of(text)) {
    if (std::ranges::count(weight_schemes(), word,
                           [](const WeightScheme& scheme) { return lower_case(scheme.name); }) > 0)
      return std::string(word);
  }
  return std::nullopt;
}

std::string cache_named(const std::string& type) {
  return type == "f16" || type == "f32" ? "fp" + type.substr(1) : type;
}

/// A test of generation starts from `depth` tokens, and each of its tokens is a step of decode.
FlagValues flags_of(const LlamaBenchRun& run, const LlamaBench& bench, const Deployment& named) {
  const auto of = [&](const char* key) { return setting_in(run.settings, key); };
  FlagValues flags{{"--engine", "llama.cpp"},
                   {"--batch", "1"},
                   {"--input", std::to_string(std::max<Count>(run.depth + run.prompt, 1))},
                   {"--output", std::to_string(run.generated + 1)}};
  if (run.prompt > 0 && run.depth > 0) flags["--prefix"] = std::to_string(run.depth);
  const bool is_gguf = named.model.stored_as && is_ggml(*named.model.stored_as, named.model);
  const bool is_that_file = named.model.stored_sizes && run.size &&
                            std::abs((*run.size / named.model.stored_sizes->decoder) - 1) < 0.03;
  if (const auto weights = weights_named(run.model); weights && !(is_gguf && is_that_file))
    flags["--weights"] = *weights;
  if (!of("ctk").empty()) flags["--kv"] = cache_named(of("ctk"));
  if (!of("fa").empty())
    flags["--attention"] = of("fa") == "0" || of("fa") == "false" || of("fa") == "off" ? "naive" : "flash";
  if (!of("ub").empty()) flags["--chunk-tokens"] = of("ub");
  if (is_cpu(named.machine)) return flags;
  if (const auto layers = as_count(printed_number(of("ngl")));
      layers && *layers < offloadable_layers(named.model))
    flags["--gpu-layers"] = of("ngl");
  if (printed_number(of("ncmoe")) > 0) flags["--cpu-moe"] = of("ncmoe");
  if (of("nkvo") == "1") flags["--offload-kv"] = "1";
  if (bench.devices > 1 && of("sm") != "none")
    flags[of("sm") == "layer" ? "--pp" : "--tp"] = std::to_string(bench.devices);
  return flags;
}

/// ", fa 1": the settings in which the file's runs differ.
std::string differences_of(const LlamaBenchRun& run, const LlamaBench& bench) {
  std::string text;
  if (std::ranges::count(bench.runs, run.model, &LlamaBenchRun::model) < std::ssize(bench.runs))
    text = ", " + weights_named(run.model).value_or(run.model);
  for (const auto& [flag, value] : run.settings) {
    const auto differs = [&, key = flag](const LlamaBenchRun& other) {
      return setting_in(other.settings, key) != setting_in(run.settings, key);
    };
    if (std::ranges::any_of(bench.runs, differs)) text += fmt::format(", {} {}", flag, value);
  }
  return text;
}

/// A file is named for its commonest format, so gpt-oss in "F16" still has its experts in four bits.
void correct_weights(FlagValues& flags, const LlamaBenchRun& run, const Claim& claim, Warnings& warnings) {
  if (!run.size || run.size->value == 0 || !flags.contains("--weights")) return;
  const auto misfit = [&](const std::string& format) {
    return std::abs(std::log(
        whole_weights(claim.deployment({{"--engine", "llama.cpp"}, {"--weights", format}})) / *run.size));
  };
  if (misfit(flags["--weights"]) < 0.15) return;
  std::vector<std::string> formats{flags["--weights"], "bf16",   "q8_0",   "q6_k",
                                   "q5_k_m",           "q4_k_m", "q3_k_m", "q2_k"};
  if (routed_experts(claim.deployment({}).model) > 0) {
    formats.emplace_back("mxfp4_moe");
    // Experts that were trained in MXFP4 stay so in every mix.
    if (whole_weights(claim.deployment({{"--engine", "llama.cpp"}})) ==
        whole_weights(claim.deployment({{"--engine", "llama.cpp"}, {"--weights", formats.back()}})))
      formats = {"mxfp4_moe"};
  }
  if (claim.typed.contains("--weights")) formats = {claim.typed.at("--weights")};
  flags["--weights"] = lower_case(std::ranges::min(formats, {}, misfit));
  add_once(warnings,
           fmt::format("{} has {}, which does not go with its format. It is taken for {}; see --weights.",
                       in_quotes(run.model), display(*run.size), flags["--weights"]));
}

Comparison comparison_of(const LlamaBenchRun& run, const LlamaBench& bench, const Claim& claim,
                         const Deployment& named, Warnings& warnings) {
  constexpr Count usual_repeats = 5;
  Comparison comparison{
      .tool = Tool::llama_bench, .stated = flags_of(run, bench, named), .repeats = usual_repeats};
  correct_weights(comparison.stated, run, claim, warnings);
  if (run.generated == 0) comparison.phase = PhaseKind::prefill;
  if (run.prompt == 0) comparison.phase = PhaseKind::decode;
  comparison.deployment = stated_deployment(claim, comparison.stated, {}, warnings);
  const Count tokens = comparison.phase == PhaseKind::decode ? 1 : run.prompt + run.generated;
  comparison.measured = {static_cast<double>(tokens) / run.rate.value};
  if (run.deviation.value > 0) comparison.noise = Share{run.deviation / run.rate / std::sqrt(usual_repeats)};
  comparison.weights = whole_weights(comparison.deployment);
  comparison.measured_weights = run.size;
  finish_fixed_batch(comparison);
  comparison.label += differences_of(run, bench);
  if (setting_in(run.settings, "ctk") != setting_in(run.settings, "ctv"))
    add_once(warnings, "Keys and values have different formats; that of the keys is taken for both.");
  if (!comparison.stated.contains("--weights") && !named.weights && !named.model.stored_sizes)
    add_once(warnings,
             fmt::format("The format of {} is not known, so the model's own is taken; see --weights.",
                         in_quotes(run.model)));
  return comparison;
}

FlagValues flags_of(const ServingRun& run) {
  const auto of = [&](const char* key) { return setting_in(run.settings, key); };
  FlagValues flags;
  for (const auto& [key, flag] :
       {std::pair("batch_size", "--batch"), std::pair("input_len", "--input"),
        std::pair("output_len", "--output"), std::pair("tp_size", "--tp"), std::pair("pp_size", "--pp"),
        std::pair("ep_size", "--ep"),
        std::pair("dp_size", of("enable_dp_attention") == "1" ? "--attention-dp" : "--dp")}) {
    if (!of(key).empty()) flags[flag] = of(key);
  }
  if (mentions(" fp32 bf16 fp16 ", " " + of("dtype") + " ")) flags["--weights"] = of("dtype");
  if (of("quantization") == "fp8") flags["--weights"] = "fp8";
  if (of("kv_cache_dtype").starts_with("fp8")) flags["--kv"] = "fp8";
  if (mentions(" transformers torch-compile ", " " + of("backend") + " ")) flags["--engine"] = of("backend");
  return flags;
}

/// A client's backend names a protocol, and so only suggests the server.
FlagValues usual_flags(const ServingRun& run) {
  FlagValues usual{
      {"--engine", setting_in(run.settings, "backend").starts_with("sglang") ? "sglang" : "vllm"}};
  if (const FlagValues stated = flags_of(run);
      stated.contains("--weights") && stated.at("--weights") != "fp8")
    usual["--kv"] = stated.at("--weights");
  return usual;
}

void compare_fixed_batch(Compared& result, const ServingRun& run, const Claim& claim) {
  Comparison comparison{.tool = Tool::serving,
                        .stated = flags_of(run),
                        .repeats = std::max<Count>(std::ssize(run.latencies), 1)};
  for (const std::string flag : {"--batch", "--input", "--output"}) {
    refuse_if(!comparison.stated.contains(flag) && !claim.typed.contains(flag),
              "it does not say what was run", "add --batch, --input and --output");
  }
  comparison.deployment = stated_deployment(claim, comparison.stated, usual_flags(run), result.warnings);
  comparison.measured = run.mean_latency.value_or(Seconds{});
  comparison.noise = standard_error(run.latencies);
  finish_fixed_batch(comparison);
  result.comparisons.push_back(std::move(comparison));
}

/// The server is simulated under the same load, with every request of the mean lengths.
void compare_server(Compared& result, const ServingRun& run, const Claim& claim) {
  const Count requests = run.completed.value_or(0);
  refuse_if(requests == 0 || !run.input_tokens || !run.output_tokens,
            "a run has no completed requests, or no counts of their tokens",
            "give the whole result of a run that succeeded");
  const auto mean = [&](std::optional<Count> tokens) {
    return std::to_string(std::max<Count>((tokens.value_or(0) + (requests / 2)) / requests, 1));
  };
  FlagValues stated = flags_of(run);
  stated["--input"] = mean(run.input_tokens);
  stated["--output"] = mean(run.output_tokens);
  const Deployment deployment = stated_deployment(claim, stated, usual_flags(run), result.warnings);
  Load load{.requests = std::min(requests, limits::requests), .mean = deployment.workload};
  // A limit on clients matters only if the rate would pass it.
  const double in_flight =
      run.offered.value_or(RequestRate{}).value *
      (run.mean_ttft.value_or(Seconds{}).value +
       (run.mean_tpot.value_or(Seconds{}).value * static_cast<double>(load.mean.output)));
  if (run.offered > RequestRate{1e-4} && run.offered < RequestRate{1e9} &&
      in_flight < static_cast<double>(run.concurrency.value_or(max_count))) {
    load.rate = run.offered;
  } else {
    load.concurrency = std::clamp<Count>(run.concurrency.value_or(requests), 1, requests);
  }
  const Serving serving = serve({.deployment = deployment, .load = load});
  if (const auto obstacle = obstacle_to(serving.service))
    throw InputError("the deployment could not have served it: " + *obstacle,
                     "check --tp, --weights and --device");
  add_once(result.notes,
           "A server is simulated with every request of the mean lengths. Real lengths and arrivals differ, "
           "which moves first tokens most.");
  for (const auto& [measure, phase, time] : {std::tuple(Measure::ttft, PhaseKind::prefill, run.mean_ttft),
                                             std::tuple(Measure::tpot, PhaseKind::decode, run.mean_tpot)}) {
    const auto job = job_for(measure, serving.service, serving.simulation, serving.summary);
    const auto& estimate = serving.estimates[measure];
    if (!time || time->value <= 0 || !job || !estimate) continue;
    Comparison comparison{.tool = Tool::serving,
                          .phase = phase,
                          .stated = stated,
                          .deployment = deployment,
                          .repeats = requests,
                          .is_under_load = true,
                          .estimate = *estimate,
                          .measured = *time};
    comparison.label = fmt::format(
        "{}, {} in, {} out",
        load.rate ? display(*load.rate) + " a second" : count_of(load.concurrency.value_or(1), "client"),
        display(load.mean.input), display(load.mean.output));
    Deployment alone = deployment;
    alone.workload.batch = 1;
    const Evaluation evaluation = evaluate(alone);
    comparison.capacity = evaluation.capacity;
    comparison.estimate.floor = floor_under_load(evaluation.phases[phase].floor, *estimate);
    comparison.gap =
        estimated_gap(comparison, estimator_for(deployment).time(*job), evaluation.phases[phase].floor);
    result.comparisons.push_back(std::move(comparison));
  }
}

/// Calls `add` for each run that is not of another model. A file with none is refused.
template <class Run, class Other, class Add>
void for_own_runs(const std::vector<Run>& runs, const Deployment& named, Warnings& warnings,
                  const Other& other_model, const Add& add) {
  std::vector<std::string> others;
  bool has_own = false;
  for (const Run& run : runs) {
    const std::optional<std::string> other = other_model(run);
    if (other) add_once(others, *other);
    if (!other) add(run);
    has_own |= !other;
  }
  if (others.empty()) return;
  if (!has_own) refuse_other_model(list_of(others, "and"), named);
  warnings.push_back(fmt::format("Runs of {} are left out.", list_of(others, "and")));
}

}  // namespace

void compare(Compared& result, const LlamaBench& bench, const Claim& claim) {
  const Deployment named = claim.deployment({});
  const auto other_model = [&](const LlamaBenchRun& run) -> std::optional<std::string> {
    if (!run.parameters || has_parameters(named, *run.parameters)) return std::nullopt;
    return fmt::format("{} ({} parameters)", run.model, display(*run.parameters));
  };
  for_own_runs(bench.runs, named, result.warnings, other_model, [&](const LlamaBenchRun& run) {
    refuse_if(run.prompt + run.generated == 0, "a run has no test", "keep llama-bench's columns as they are");
    const std::string backend = setting_in(run.settings, "backend");
    const bool is_on_cpu = mentions(" cpu blas blas,rpc rpc ", " " + backend + " ") ||
                           (setting_in(run.settings, "ngl") == "0" && is_cpu(named.machine));
    require_same_device(bench.device, backend.empty() ? std::nullopt : std::optional(is_on_cpu),
                        named.machine);
    result.comparisons.push_back(comparison_of(run, bench, claim, named, result.warnings));
  });
}

void compare(Compared& result, const ServingRuns& all, const Claim& claim) {
  const Deployment named = claim.deployment({});
  if (!all.device.name.empty()) require_same_device(all.device, all.device.name == "cpu", named.machine);
  const auto other_model = [&](const ServingRun& run) -> std::optional<std::string> {
    const auto is_same = is_named_so(named, run.model);
    if (!is_same && !run.model.empty())
      add_once(result.warnings,
               fmt::format("The file's model is {}, which is taken for {}.", run.model, named.model.name));
    return is_same.value_or(true) ? std::nullopt : std::optional(run.model);
  };
  for_own_runs(all.runs, named, result.warnings, other_model, [&](const ServingRun& run) {
    (run.completed ? compare_server : compare_fixed_batch)(result, run, claim);
  });
}

}  // namespace tierline
