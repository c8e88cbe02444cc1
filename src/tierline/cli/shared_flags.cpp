#include "tierline/cli/shared_flags.hpp"

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/machine/device_file.hpp"

namespace tierline::cli {

Parameter device_flag() {
  return {"--device", "DEVICE", "An id from `tierline devices`, or a device file",
          Parameter::Arity::required};
}

Parameter set_flag() {
  return {"--set", "KEY=VALUE", "Change a figure of the device, as in memory.bandwidth=2TB/s",
          Parameter::Arity::any_number};
}

Machine read_machine(const Arguments& arguments, const std::string& reference) {
  Machine machine = load_device(reference);
  for (const std::string& assignment : arguments.all("--set")) override_figure(machine, assignment, "--set");
  if (arguments.has("--set")) machine.name += " (modified)";
  for (const auto& [flag, key] :
       {std::pair{"--network", "network.bandwidth="}, std::pair{"--devices-per-host", "devices_per_host="}}) {
    if (arguments.has(flag)) override_figure(machine, key + arguments.text(flag), flag);
  }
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

Parameter overlap_flag() {
  return {"--overlap", "full|none", "With none, resources take turns (default: full)"};
}

Overlap read_overlap(const Arguments& arguments) {
  return arguments.choice<Overlap>("--overlap").value_or(Overlap::full);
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
