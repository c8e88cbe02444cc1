#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch_engines.hpp"

namespace tierline {
namespace {

void read_model_and_revision(FlagReader& flags, Launch& launch) {
  launch.model = flags.text("--model").value_or("");
  // A folder has no revisions.
  if (std::ranges::count(launch.model, '/') != 1 || launch.model.find_first_of("./~") == 0) return;
  if (const auto revision = flags.text("--revision")) {
    launch.model += "@" + *revision;
    launch.model_is_on_hub = true;
  }
}

std::optional<std::string> read_dtype(FlagReader& flags) {
  const std::string type = flags.text("--dtype").value_or("auto");
  if (is_listed(type, "half float16")) return "fp16";
  if (is_listed(type, "float float32")) return "fp32";
  if (type == "bfloat16") return "bf16";
  if (type != "auto") flags.put_back("--dtype", "is not a known type, so the checkpoint's is used");
  return std::nullopt;
}

std::optional<std::string> read_weight_format(FlagReader& flags) {
  const std::string method = lower_case(flags.text("--quantization").value_or("none"));
  if (method == "none") return read_dtype(flags);
  // From here on, --dtype is only that of the activations.
  if (is_listed(method, "fp8 fp8_per_tensor fp8_per_block ptpc_fp8 w8a8_fp8")) return "fp8";
  const bool acts_on_load = is_listed(method, "bitsandbytes experts_int8 torchao rtn mxfp8 online");
  flags.put_back("--quantization",
                 acts_on_load
                     ? "may quantize the weights as they load; they are counted as the checkpoint has "
                       "them unless you give --weights"
                     : "");
  return std::nullopt;
}

std::optional<std::string> read_cache_format(FlagReader& flags) {
  const std::string type = flags.text("--kv-cache-dtype").value_or("auto");
  if (type == "auto") return std::nullopt;
  if (is_listed(type, "fp8 fp8_e4m3 fp8_e5m2 fp8_inc")) return "fp8";
  if (is_listed(type, "bf16 bfloat16")) return "bf16";
  if (type == "float16") return "fp16";
  for (const char* near : {"fp8", "int8"}) {
    if (!type.starts_with(near)) continue;
    flags.note(fmt::format("A cache in {} is counted as plain {}, without its scales.", type, near));
    return near;
  }
  flags.put_back("--kv-cache-dtype", "is not a known format, so the cache is counted in the model's default");
  return std::nullopt;
}

std::vector<Count> parse_partition(const std::string& list, Count stages) {
  std::vector<Count> layers;
  for (const std::string_view item : split(list, ','))
    layers.push_back(parse_engine_count(item, 1, limits::layers));
  if (std::ssize(layers) != stages) {
    throw InputError(
        fmt::format("it lists {}, but the pipeline has {}", count_of(std::ssize(layers), "stage"), stages),
        "give one number of layers for each stage");
  }
  return layers;
}

}  // namespace

void refuse_settings_file(FlagReader& flags, std::string_view name) {
  const std::vector<GivenFlag> uses = flags.take_all(name);
  if (uses.empty()) return;
  throw InputError(fmt::format("{} names a file of settings, which is not read", uses[0].name),
                   "write its settings as flags in the command line, and leave it out");
}

std::optional<double> read_memory_fraction(FlagReader& flags, std::string_view name) {
  return flags.value(name, [](const std::string& text) {
    const double share = parse_engine_real(text, 1);
    if (share == 0) throw InputError("a share of 0 leaves the engine no memory", "write it like 0.9");
    return share;
  });
}

Launch read_common_flags(FlagReader& flags, EngineKind engine) {
  refuse_settings_file(flags, "--config");
  Launch launch{.engine = engine};
  read_model_and_revision(flags, launch);
  launch.weights = read_weight_format(flags);
  launch.kv = read_cache_format(flags);
  launch.tensor = flags.count("--tensor-parallel-size", 1, limits::devices).value_or(1);
  launch.pipeline = flags.count("--pipeline-parallel-size", 1, limits::layers).value_or(1);
  launch.hosts = flags.count("--nnodes", 1, limits::devices).value_or(1);
  const auto partition = [&](const std::string& list) { return parse_partition(list, launch.pipeline); };
  launch.stage_layers = flags.value("PP_LAYER_PARTITION", partition).value_or(std::vector<Count>());
  const auto gibibytes = [](const std::string& text) {
    return Bytes{exact_count(std::floor(std::ldexp(parse_engine_real(text, 1e6), 30)))};
  };
  launch.offloaded_weights = flags.value("--cpu-offload-gb", gibibytes).value_or(Bytes{});
  return launch;
}

ReadLaunch read_launch(std::string_view line) {
  const EngineCall call = find_engine_call(line);
  ReadLaunch read = [&] {
    if (call.engine == EngineKind::vllm) return read_vllm_call(call);
    return call.engine == EngineKind::sglang ? read_sglang_call(call) : read_llama_cpp_call(call);
  }();
  read.version = call.version;
  within("the number of devices", [&] {
    const Count replica = checked_multiply(read.launch.tensor, read.launch.pipeline);
    return require_range(checked_multiply(replica, read.launch.data), 1, limits::devices);
  });
  return read;
}

}  // namespace tierline
