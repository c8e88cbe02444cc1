#include "tierline/cli/deployment_flags.hpp"

#include <algorithm>
#include <utility>

#include "tierline/cli/from_flag.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"

namespace tierline::cli {
namespace {

constexpr Count most_drafted = 64;

Parallelism read_parallelism(const Arguments& arguments) {
  const auto degree = [&](const char* flag, Count fallback = 1) {
    return arguments.count(flag, limits::devices).value_or(fallback);
  };
  std::vector<Count> stages = read_stage_layers(arguments);
  const Count pipeline = degree("--pp", std::max<Count>(std::ssize(stages), 1));
  return {read_tp(arguments),       pipeline,         degree("--dp"), degree("--ep"),
          degree("--attention-dp"), std::move(stages)};
}

Streamed read_streamed(const Arguments& arguments) {
  Streamed streamed{.kv_share = arguments.parsed("--offload-kv", parse_fraction).value_or(0),
                    .pinned = arguments.is_on("--pinned").value_or(true),
                    .prefetched = arguments.is_on("--prefetch").value_or(true)};
  if (arguments.text("--offload-weights").find_first_of("bB") == std::string::npos) {
    streamed.weight_share = arguments.parsed("--offload-weights", parse_fraction).value_or(0);
  } else {
    streamed.weight_bytes = arguments.parsed("--offload-weights", parse_size).value_or(Bytes{});
  }
  return streamed;
}

std::optional<Speculation> read_speculation(const Arguments& arguments, Loaders& loaders) {
  const auto load = [&](std::string_view name) { return loaders.models.get(std::string(name), load_model); };
  auto speculation =
      arguments.parsed("--draft", [&](std::string_view draft) { return speculation_with(draft, load); });
  if (!speculation) {
    if (!arguments.has("--draft-tokens") && !arguments.has("--acceptance")) return std::nullopt;
    throw InputError("--draft-tokens and --acceptance need a draft",
                     "add --draft head, --draft ngram or --draft MODEL");
  }
  speculation->tokens = arguments.count("--draft-tokens", most_drafted).value_or(speculation->tokens);
  speculation->acceptance =
      arguments.parsed("--acceptance", parse_fraction).value_or(speculation->acceptance);
  return speculation;
}

EngineFlags read_engine_flags(const Arguments& arguments) {
  return {.memory_fraction = arguments.parsed("--memory-fraction", parse_fraction),
          .chunk_tokens = arguments.count("--chunk-tokens", limits::tokens),
          .page_tokens = arguments.count("--page-tokens", limits::tokens),
          .max_context = arguments.count("--max-context", limits::tokens),
          .max_sequences = arguments.count("--max-sequences", limits::sequences),
          .full_windows = arguments.is_on("--full-windows").value_or(false),
          .gpu_layers = arguments.count("--gpu-layers", max_count, 0),
          .cpu_moe = arguments.count("--cpu-moe", max_count, 0).value_or(0)};
}

}  // namespace

Workload read_workload(const Arguments& arguments, std::optional<Count> max_context) {
  const Workload usual;
  const Count room = max_context.value_or(max_count);
  const Count output =
      arguments.count("--output", limits::tokens).value_or(std::clamp<Count>(room / 2, 1, usual.output));
  return {.batch = arguments.count("--batch", limits::sequences).value_or(usual.batch),
          .input = arguments.count("--input", limits::tokens)
                       .value_or(std::clamp<Count>(room - output, 1, usual.input)),
          .output = output,
          .prefix = arguments.count("--prefix", limits::tokens, 0).value_or(0)};
}

std::vector<Parameter> deployment_parameters() {
  std::vector<Parameter> all{
      {"MODEL", "", model_help},
      device_flag(),
      set_flag(),
      {"--from", "LINE", "A vLLM, SGLang or llama.cpp command line; other flags override it"},
      {"--batch", "N", "Sequences at a time, over all replicas (default: 1)"},
      {"--input", "N", "Prompt tokens in each; 32k is 32,768 (default: 1024)"},
      {"--output", "N", "Tokens generated for each (default: 128)"},
      weights_flag("the model's"),
      kv_flag()};
  add_group(all, "Placement",
            {tp_flag(),
             {"--pp", "N", "Pipeline stages; llama.cpp's layer split (default: 1)"},
             {"--stage-layers", "N,N,...", "Layers in each stage (default: as the engine deals them)"},
             {"--dp", "N", "Replicas that share the batch (default: 1)"},
             {"--ep", "N", "Groups of the --tp ranks with different experts (default: 1)"},
             {"--attention-dp", "N", "Groups of them with different sequences (default: 1)"}});
  add_group(all, "Placement", interconnect_flags());
  add_group(all, "Engine and headroom",
            {engine_flag(),
             calibration_flag(),
             {"--memory-fraction", "SHARE", "The engine's own budget (default: the engine's)"},
             {"--max-context", "N", "The longest sequence it is started for (default: this request)"},
             {"--max-sequences", "N", "The most that a replica runs (default: the engine's, or the batch)"},
             {"--full-windows", "on|off", "Windowed layers keep every token (default: off)"},
             headroom_flag(),
             {"--burst", "SHARE", "Keep room for this many more sequences (default: 0)"},
             {"--failed-hosts", "N", "Keep room for the sequences of so many lost hosts (default: 0)"}});
  add_group(all, "Host offload",
            {{"--gpu-layers", "N", "As llama.cpp's -ngl (default: all)"},
             {"--cpu-moe", "N", "As llama.cpp's --n-cpu-moe (default: 0)"},
             {"--offload-weights", "AMOUNT", "Layer weights to stream from the host: 30%, or 10GiB a device"},
             {"--offload-kv", "SHARE", "Of the cache, to keep on the host (default: 0)"},
             {"--pinned", "on|off", "With off, each copy is staged by the driver (default: on)"},
             {"--prefetch", "on|off", "With off, the device waits for each copy (default: on)"}});
  add_group(all, "Host offload", host_flags());
  add_group(all, "Techniques",
            {{"--page-tokens", "N", "Tokens in a page of the cache (default: the engine's, or 1)"},
             {"--prefix", "N", "Input tokens that all share, already cached (default: 0)"},
             {"--chunk-tokens", "N", "The most tokens in a step (default: the engine's, or all)"},
             {"--draft", "DRAFT", "Speculate with head, ngram or a smaller model"},
             {"--draft-tokens", "N", "Drafted in each round (default: 3)"},
             {"--acceptance", "SHARE", "The chance that one is kept (default: 0.7; ngram 0.3)"},
             routing_flag(),
             attention_flag(),
             fusion_flag(),
             overlap_flag()});
  return all;
}

StatedDeployment read_deployment(const Arguments& typed, Loaders& loaders) {
  if (!typed.has("MODEL") && !typed.has("--from"))
    throw InputError("MODEL is required",
                     "name one, such as llama-3.1-8b, or give a command line with --from");
  Arguments arguments = typed;
  StatedDeployment stated;
  Model model = typed.has("--from") ? apply_from(arguments, stated)
                                    : loaders.models.get(typed.text("MODEL"), load_model);
  if (!arguments.has("--engine") && (arguments.has("--gpu-layers") || arguments.has("--cpu-moe")))
    arguments.set("--engine", {std::string(name_of(EngineKind::llama_cpp))});
  const EngineFlags flags = read_engine_flags(arguments);
  stated.model = arguments.text("MODEL");
  stated.draft = arguments.text("--draft");
  stated.deployment = {
      .model = std::move(model),
      .machine = with_overrides(loaders.devices.get(arguments.text("--device"), load_device), arguments),
      .workload = read_workload(arguments, flags.max_context),
      .weights = read_weights(arguments),
      .kv = read_kv(arguments),
      .parallel = read_parallelism(arguments),
      .fusion = read_fusion(arguments),
      .attention = read_attention(arguments),
      .overlap = read_overlap(arguments),
      .routing = read_routing(arguments),
      .streamed = read_streamed(arguments),
      .speculation = read_speculation(arguments, loaders),
      .headroom = {.share = read_headroom(arguments),
                   .burst = arguments.parsed("--burst", parse_fraction).value_or(0),
                   .failed_hosts = arguments.count("--failed-hosts", limits::devices, 0).value_or(0)},
      .engine = arguments.parsed("--engine",
                                 [&](const std::string& name) {
                                   return loaders.engines.get(
                                       name, [](const std::string& text) { return find_profile(text); });
                                 }),
      .flags = flags,
      .calibration = loaders.calibrations.get(
          arguments.text("--calibration"), [&](const std::string&) { return read_calibration(arguments); })};
  return stated;
}

StatedDeployment read_deployment(const Arguments& typed) {
  Loaders loaders;
  return read_deployment(typed, loaders);
}

std::vector<std::string> take_scheduling_flags(StatedDeployment& stated, const Arguments& typed) {
  auto& engine = stated.deployment.engine;
  if (!engine || !typed.has("--from")) return {};
  if (engine->kind == EngineKind::sglang)
    engine->scheduling.mixes = std::erase(stated.ignored, "--enable-mixed-chunk") > 0;
  std::vector<std::string> taken;
  for (const std::string flag :
       {"--enable-prefix-caching", "--no-enable-prefix-caching", "--disable-radix-cache"}) {
    if (std::erase(stated.ignored, flag) == 0) continue;
    engine->scheduling.caches_prefixes = flag.starts_with("--enable");
    taken.push_back(flag);
  }
  return taken;
}

void add_unused_flags(Report& report, const StatedDeployment& stated) {
  constexpr std::ptrdiff_t after_verdict = 2;
  report.sections.emplace(
      report.sections.begin() + after_verdict,
      Prose{.path = "ignored_flags", .title = "Ignored in --from", .sentences = stated.ignored});
  report.warnings.insert(report.warnings.begin(), stated.notes.begin(), stated.notes.end());
}

}  // namespace tierline::cli
