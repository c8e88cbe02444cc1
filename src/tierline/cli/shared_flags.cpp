#include "tierline/cli/shared_flags.hpp"

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/estimate/calibration_file.hpp"
#include "tierline/io/file.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/machine/device_file.hpp"

namespace tierline::cli {
namespace {

void read_topology(const Arguments& arguments, Machine& machine) {
  const std::size_t choice = within("--topology", [&] {
    return require_name(arguments.text("--topology"), make_names("switch", "mesh", "ring", "pcie"),
                        "topology");
  });
  if (choice == every<Fabric>.size()) {
    override_figure(machine, "link.domain=1", "--topology");
  } else if (value_of(machine.topology.domain) > 1) {
    override_figure(machine, "link.topology=" + arguments.text("--topology"), "--topology");
  } else {
    throw InputError(fmt::format("--topology: {} has no scale-up link", machine.name),
                     "give it one with --set link.bandwidth=RATE --set link.domain=N");
  }
}

}  // namespace

std::vector<Parameter> interconnect_flags() {
  return {{"--devices-per-host", "N", "More ranks than this span hosts (default: 8)"},
          {"--network", "RATE", "Between hosts, a device (default: usual for its class)"},
          {"--topology", "WIRING", "In a host: switch, mesh, ring or pcie (default: the device's)"},
          {"--host-staging", "on|off", "Copies between devices pass through host memory (default: off)"}};
}

std::vector<Parameter> host_flags() {
  return {{"--host-bandwidth", "RATE", "Of a host's memory (default: usual for the device's class)"},
          {"--host-memory", "SIZE", "Of a host (default: not checked)"}};
}

Parameter device_flag() {
  return {"--device", "DEVICE", "An id from `tierline devices`, a device file, or local: the last probe",
          Parameter::Arity::required};
}

Parameter set_flag() {
  return {"--set", "KEY=VALUE", "Change a figure of the device, as in memory.bandwidth=2TB/s",
          Parameter::Arity::any_number};
}

Machine read_machine(const Arguments& arguments, const std::string& reference) {
  return with_overrides(load_device(reference), arguments);
}

Machine with_overrides(Machine machine, const Arguments& arguments) {
  for (const std::string& assignment : arguments.all("--set")) override_figure(machine, assignment, "--set");
  if (arguments.has("--set")) machine.name += " (modified)";
  for (const auto& [flag, key] :
       {std::pair{"--network", "network.bandwidth="}, std::pair{"--devices-per-host", "devices_per_host="},
        std::pair{"--host-bandwidth", "host.bandwidth="}, std::pair{"--host-memory", "host.capacity="}}) {
    if (!arguments.has(flag)) continue;
    if (std::string_view(key).starts_with("host.") && has_unified_memory(machine)) {
      throw InputError(fmt::format("{}: {} shares one memory with its host", flag, machine.name),
                       "change that with --set memory.capacity=SIZE or --set memory.bandwidth=RATE");
    }
    override_figure(machine, key + arguments.text(flag), flag);
  }
  if (arguments.has("--topology")) read_topology(arguments, machine);
  if (const auto staged = arguments.is_on("--host-staging"))
    override_figure(machine, fmt::format("host_staging={}", *staged), "--host-staging");
  within("--set", [&] { require_complete(machine); });
  return machine;
}

Parameter weights_flag(std::string_view fallback) {
  return {"--weights", "FORMAT",
          fmt::format("bf16 fp8 w8a8 int4 nvfp4 mxfp4 q8_0 q4_k_m ... (default: {})", fallback)};
}

std::optional<WeightScheme> read_weights(const Arguments& arguments) {
  return arguments.parsed("--weights", parse_weight_scheme);
}

Parameter kv_flag() {
  return {"--kv", "FORMAT", "The cache: bf16 fp8 int8 q8_0 ... (default: the model's, or 16 bits)"};
}

std::optional<Format> read_kv(const Arguments& arguments) {
  return arguments.parsed("--kv", parse_kv_format);
}

Parameter tp_flag() { return {"--tp", "N", "Devices that each layer is split over (default: 1)"}; }

Count read_tp(const Arguments& arguments) { return arguments.count("--tp", limits::devices).value_or(1); }

std::vector<Count> read_stage_layers(const Arguments& arguments, Count least) {
  const auto parse = [&](std::string_view text) {
    std::vector<Count> counts;
    for (const std::string_view count : split(text, ','))
      counts.push_back(parse_count(count, least, limits::layers));
    return counts;
  };
  return arguments.parsed("--stage-layers", parse).value_or(std::vector<Count>());
}

std::optional<Tile> read_tile(const Arguments& arguments, Count most) {
  return arguments.parsed("--tile", [&](std::string_view text) {
    const std::string typed = lower_case(text);
    const auto sides = split(typed, 'x');
    if (sides.size() > 2) throw InputError(in_quotes(text) + " is not a tile", "write it like 64 or 128x256");
    return Tile{parse_count(sides.front(), 1, most), parse_count(sides.back(), 1, most)};
  });
}

Parameter attention_flag() {
  return {"--attention", "flash|naive", "Naive attention stores its scores (default: flash)"};
}

AttentionKernel read_attention(const Arguments& arguments) {
  return arguments.choice<AttentionKernel>("--attention").value_or(AttentionKernel::flash);
}

Parameter routing_flag() {
  return {"--routing", "ROUTING", "Over experts: uniform, balanced or power-law:A (default: uniform)"};
}

Routing read_routing(const Arguments& arguments) {
  return arguments.parsed("--routing", parse_routing).value_or(Routing{});
}

Parameter fusion_flag() {
  return {"--fusion", "full|none", "With none, each operator is a kernel (default: full)"};
}

Fusion read_fusion(const Arguments& arguments) {
  return arguments.choice<Fusion>("--fusion").value_or(Fusion::full);
}

Parameter headroom_flag() {
  return {"--headroom", "SHARE", "Capacity to hold back, as 0.1 or 10% (default: 0)"};
}

double read_headroom(const Arguments& arguments) {
  return arguments.parsed("--headroom", parse_share).value_or(0);
}

Parameter overlap_flag() {
  return {"--overlap", "full|none", "With none, resources take turns (default: full)"};
}

Overlap read_overlap(const Arguments& arguments) {
  return arguments.choice<Overlap>("--overlap").value_or(Overlap::full);
}

Parameter engine_flag() {
  return {"--engine", "NAME[@VERSION]", "vllm sglang tensorrt-llm llama.cpp transformers torch-compile"};
}

Parameter calibration_flag() {
  return {"--calibration", "FILE", "Estimate with what `tierline calibrate` saved"};
}

std::shared_ptr<const Calibration> read_calibration(const Arguments& arguments) {
  return arguments
      .parsed("--calibration",
              [](const std::string& path) { return std::make_shared<Calibration>(load_calibration(path)); })
      .value_or(nullptr);
}

void require_apart(const Arguments& arguments, std::initializer_list<const char*> flags,
                   std::span<const std::filesystem::path> inputs) {
  std::vector<std::filesystem::path> taken(inputs.begin(), inputs.end());
  for (const char* flag : flags) {
    const std::filesystem::path path = arguments.text(flag);
    if (!arguments.has(flag) || path == "-") continue;
    for (const std::filesystem::path& other : taken) {
      std::error_code absent;
      refuse_if(std::filesystem::equivalent(path, other, absent) ||
                    path.lexically_normal() == other.lexically_normal(),
                fmt::format("{} would replace {}, which this command {}", flag, other.string(),
                            &other - taken.data() < std::ssize(inputs) ? "reads" : "also writes"),
                "name another file");
    }
    taken.push_back(path);
  }
}

bool may_name_file(const std::string& flag) {
  return flag == "MODEL" || flag == "--device" || flag == "--draft" || flag == "--calibration";
}

std::string beside(const std::filesystem::path& folder, const std::string& flag, const std::string& value) {
  return may_name_file(flag) && path_exists(folder / value) ? (folder / value).string() : value;
}

Parameter by_flag(Grouping fallback) {
  return {"--by", "GROUP",
          fmt::format("Traffic by role, operator or tensor (default: {})", name_of(fallback))};
}

Parameter tier_flag() {
  return {"--tier", "TIER", "Whose traffic --by shows: l2, link, ... (default: memory)"};
}

Breakdown read_breakdown(const Arguments& arguments, Grouping fallback) {
  return {.by = arguments.choice<Grouping>("--by").value_or(fallback),
          .boundary = arguments.choice<Resource>("--tier").value_or(Resource::memory)};
}

}  // namespace tierline::cli
