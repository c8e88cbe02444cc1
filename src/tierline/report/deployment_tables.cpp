#include "tierline/report/deployment_tables.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "tierline/machine/topology.hpp"
#include "tierline/report/phase_tables.hpp"
#include "tierline/study/fit.hpp"
#include "tierline/study/placement_caveats.hpp"

namespace tierline {
namespace {

void add_engine_fields(Table& table, const Deployment& deployment) {
  const EngineFlags& flags = deployment.flags;
  const auto add = [&](const char* key, Value value) { add_field(table, key, "", std::move(value)); };
  add("engine", deployment.engine ? Value(name_of(*deployment.engine)) : Unknown{});
  add("memory_fraction", flags.memory_fraction ? Value(Share{*flags.memory_fraction}) : Unknown{});
  add("max_context", or_unknown(flags.max_context));
  add("max_sequences", or_unknown(flags.max_sequences));
  add("chunk_tokens", or_unknown(chunk_limit(deployment, deployment.workload)));
  add("page_tokens", paging_for(deployment).page_tokens);
  add("full_windows", flags.full_windows);
  add("gpu_layers", or_unknown(flags.gpu_layers));
  add("cpu_moe", flags.cpu_moe);
}

Audience unless_zero(Bytes size) { return size.value != 0 ? Audience::all : Audience::programs; }

}  // namespace

std::string technique_words(const Deployment& deployment) {
  const EngineFlags& flags = deployment.flags;
  const Streamed& streamed = deployment.streamed;
  std::string words;
  if (deployment.workload.prefix > 0) words += ", " + display(deployment.workload.prefix) + " cached";
  if (deployment.engine) words += ", " + deployment.engine->title;
  const Count all = offloadable_layers(deployment.model);
  if (const Count on_device = flags.gpu_layers.value_or(all); on_device < all)
    words += fmt::format(", {} of {} layers on the device", on_device, all);
  if (flags.cpu_moe > 0)
    words += ", experts of " + count_of(std::min(flags.cpu_moe, layer_count(deployment.model)), "layer") +
             " on the CPU";
  if (streams_weights(streamed)) words += ", weights offloaded";
  if (streamed.kv_share > 0) words += ", cache offloaded";
  if (deployment.speculation) words += ", drafts by " + draft_name(*deployment.speculation);
  if (deployment.fusion == Fusion::none) words += ", unfused";
  if (deployment.attention == AttentionKernel::naive) words += ", naive attention";
  if (deployment.overlap == Overlap::none) words += ", no overlap";
  return words;
}

std::string describe_placement(const Deployment& deployment, const Plan& plan) {
  const Storage& storage = plan.numerics.storage;
  const Parallelism& parallel = deployment.parallel;
  const bool has_cache = has_any_part<AttentionMixer, LatentMixer>(deployment.model);
  const std::string split = flags_between({}, parallel);
  const bool is_plain =
      device_count(parallel) == parallel.tensor && parallel.expert * parallel.attention_data == 1;
  return fmt::format("{} ({}{}) on {} x {}{}", deployment.model.name, storage.weights.name,
                     has_cache ? fmt::format(", {} cache", storage.kv.name) : "", device_count(parallel),
                     deployment.machine.name, is_plain ? "" : " (" + split + ")");
}

Prose deployment_title(const Deployment& deployment, const Plan& plan) {
  const Workload& workload = deployment.workload;
  return title_line(fmt::format("{}, batch {}, {} in, {} out{}", describe_placement(deployment, plan),
                                display(workload.batch), display(workload.input), display(workload.output),
                                technique_words(deployment)));
}

Table deployment_fields(std::string path, const Deployment& deployment, const Plan& plan) {
  const Parallelism& parallel = deployment.parallel;
  const Topology& topology = deployment.machine.topology;
  const auto& speculation = deployment.speculation;
  Table table = program_fields(std::move(path));
  const auto add = [&](const char* key, Value value) { add_field(table, key, "", std::move(value)); };
  add("model", deployment.model.name);
  add_device_inputs(table, deployment.machine);
  add("batch", deployment.workload.batch);
  add("input", deployment.workload.input);
  add("output", deployment.workload.output);
  add("prefix", deployment.workload.prefix);
  add("weights", std::string(plan.numerics.storage.weights.name));
  add("kv", std::string(plan.numerics.storage.kv.name));
  add("tp", parallel.tensor);
  add("pp", parallel.pipeline);
  add("dp", parallel.data);
  add("ep", parallel.expert);
  add("attention_dp", parallel.attention_data);
  add("stage_layers", fmt::format("{}", fmt::join(plan.parallel.stage_layers, ",")));
  add("devices", device_count(parallel));
  add("hosts", host_count(deployment));
  add("devices_per_host", topology.devices_per_host);
  add("topology", topology_name(deployment.machine));
  add("host_staging", topology.host_staging);
  add_engine_fields(table, deployment);
  add("offload_weights", Share{deployment.streamed.weight_share});
  add("offload_weight_bytes", deployment.streamed.weight_bytes);
  add("offload_kv", Share{deployment.streamed.kv_share});
  add("pinned", deployment.streamed.pinned);
  add("prefetch", deployment.streamed.prefetched);
  add("draft", speculation ? Value(draft_name(*speculation)) : Unknown{});
  add("draft_tokens", speculation ? Value(speculation->tokens) : Unknown{});
  add("acceptance", speculation ? Value(Share{speculation->acceptance}) : Unknown{});
  add("fusion", name_value(deployment.fusion));
  add("attention", name_value(deployment.attention));
  add("overlap", name_value(deployment.overlap));
  add("routing", name_of(deployment.routing));
  add("headroom", Share{deployment.headroom.share});
  add("burst", Share{deployment.headroom.burst});
  add("failed_hosts", deployment.headroom.failed_hosts);
  return table;
}

std::string describe_fit(const Deployment& deployment, const Capacity& capacity) {
  if (!fits(capacity) && (spare(capacity).value >= 0 || capacity.refusal == Refusal::fraction))
    return "Refused: " + describe_shortage(deployment, capacity) + ".";
  const Bytes unused = capacity.reserves.unused;
  return fmt::format("{}: {} needs {} and has {}{}.", fits(capacity) ? "Fits" : "Too large",
                     deployment.parallel.pipeline > 1 ? "the fullest device" : "each device",
                     display(required(capacity) - unused),
                     display(capacity.total - capacity.held_back - unused),
                     deployment.engine ? " under " + deployment.engine->title : "");
}

void add_capacity(Report& report, const Deployment& deployment, const Capacity& capacity,
                  const Capacity& ideal, std::string note) {
  Table summary = program_fields("capacity");
  for (const auto& [prefix, view] : {std::pair("", &capacity), std::pair("ideal.", &ideal)}) {
    add_field(summary, prefix + std::string("fits"), "", fits(*view));
    add_field(summary, prefix + std::string("required_bytes"), "", required(*view));
    add_field(summary, prefix + std::string("kv_pool_tokens"), "", or_unknown(view->kv_pool_tokens));
  }
  add_field(summary, "ideal.spare_bytes", "", spare(ideal));
  add_field(summary, "kv_bytes_per_token", "", capacity.kv_per_token);
  add_field(summary, "host_bytes", "", capacity.on_host);
  add_field(summary, "stage", "", static_cast<Count>(capacity.stage));
  add_field(summary, "memory_fraction", "",
            capacity.memory_fraction ? Value(Share{*capacity.memory_fraction}) : Unknown{});
  report.sections.emplace_back(summary);

  const bool logs_cache = capacity.memory_fraction || runs_llama_cpp(deployment);
  if (deployment.engine && logs_cache && capacity.kv_pool_tokens && ideal.kv_pool_tokens) {
    note += fmt::format("{}{} should log a cache of {}; ideally there is room for {}.",
                        note.empty() ? "" : " ", deployment.engine->title,
                        count_of(*capacity.kv_pool_tokens, "token"), display(*ideal.kv_pool_tokens));
  }
  if (capacity.on_host.value > 0)
    note += fmt::format("{}The host keeps {}.", note.empty() ? "" : " ", display(capacity.on_host));
  Table table{.path = "capacity",
              .title = deployment.parallel.pipeline > 1
                           ? fmt::format("Capacity of a device of stage {}", capacity.stage + 1)
                           : "Capacity of one device",
              .nesting = Nesting::by_row,
              .columns = {{"", "item", Audience::people},
                          {"", "ideal", Audience::people},
                          {"", deployment.engine ? deployment.engine->title : "size"},
                          {"", "share", Audience::people},
                          {.audience = Audience::people}},
              .note = std::move(note)};
  const auto add = [&](std::string key, std::string label, const auto& measure) {
    const Bytes size = measure(capacity);
    table.rows.push_back({std::move(key),
                          {std::move(label), measure(ideal), size,
                           size.value < 0 ? Value(Blank{}) : Share{size / capacity.total},
                           size == capacity.total ? Bar{} : Bar{size / capacity.total}},
                          unless_zero(size)});
  };
  const auto add_held = [&](const char* key, const char* label, Bytes Holdings::* item) {
    add(key, label, [&](const Capacity& view) { return view.held.*item; });
  };
  add_held("weight_bytes", "weights", &Holdings::weights);
  add_held("vision_bytes", "vision tower", &Holdings::vision);
  add_held("prediction_bytes", "prediction layers", &Holdings::prediction);
  add_held("draft_bytes", "draft model", &Holdings::draft);
  add_held("kv_bytes", "KV cache", &Holdings::kv);
  add_held("index_cache_bytes", "the indexer's cache", &Holdings::index_cache);
  add_held("state_bytes", "recurrent state", &Holdings::state);
  add_held("activation_bytes", "activations at their peak", &Holdings::activations);
  add("reserved_bytes", "reserves", [](const Capacity& view) { return sum_of(view.reserves); });
  add("held_back_bytes", "held back by --headroom", [](const Capacity& view) { return view.held_back; });
  add("spare_bytes", spare(capacity).value >= 0 ? "spare" : "spare: none",
      [](const Capacity& view) { return spare(view); });
  add("total_bytes", "total", [](const Capacity& view) { return view.total; });
  if (!deployment.engine) {
    table.columns.erase(table.columns.begin() + 1);
    for (Row& row : table.rows) row.cells.erase(row.cells.begin() + 1);
  }
  report.sections.emplace_back(table);
}

Table headroom_table(const Deployment& deployment, const Capacity& capacity, const Growth& growth) {
  const Reserves& kept = capacity.reserves;
  const bool is_plain = sum_of(kept) + growth.burst + growth.failed_hosts == Bytes{} &&
                        replica_devices(deployment.parallel) == 1;
  Table table{.path = "headroom",
              .title = "Headroom: from an even share to the peak",
              .nesting = Nesting::by_row,
              .columns = {{"", "item", Audience::people}, {"", "size"}, {"", "what it is", Audience::people}},
              .audience = is_plain ? Audience::programs : Audience::all};
  const auto add = [&](const char* key, const char* label, Bytes size, const char* meaning) {
    table.rows.push_back({key, {label, size, meaning}, unless_zero(size)});
  };
  add("even_share_bytes", "an even share", growth.even_share,
      "weights and the prompts' caches, over the devices");
  add("uneven_shard_bytes", "uneven shards", growth.uneven, "copies, and this device's larger part");
  add("offloaded_bytes", "offloaded", growth.offloaded, "kept by the host instead");
  add("kv_growth_bytes", "KV growth", growth.kv_growth, "from the prompt to the last token");
  add("burst_bytes", "bursts", growth.burst, "the sequences of --burst");
  add("failed_host_bytes", "failed hosts", growth.failed_hosts, "the sequences of the replicas lost");
  add("activation_bytes", "activations", capacity.held.activations, "the least that this step needs");
  add("page_bytes", "cache pages", kept.pages, "part-filled, padded, or kept for the longest sequence");
  add("workspace_bytes", "workspaces", kept.workspace, "for the engine's largest step, and its sampler");
  add("graph_bytes", "graphs", kept.graphs, "captured for decode");
  add("runtime_bytes", "runtime", kept.runtime, "the driver's context, libraries and collectives");
  add("allocator_bytes", "allocator", kept.allocator, "rounding, and the rotary table");
  add("unused_bytes", "outside the budget", kept.unused, "left free by the memory fraction");
  add("held_back_bytes", "held back", capacity.held_back, "by --headroom");
  add("total_bytes", "in all", required(capacity) + capacity.held_back, "");
  return table;
}

Table stage_table(const Deployment& deployment, const Evaluation& evaluation) {
  const Setup& setup = evaluation.setup;
  Table table{.path = "stages",
              .title = "Stages",
              .columns = {{"", "stage", Audience::people},
                          {"layers", "layers"},
                          {"weight_bytes", "weights"},
                          {"cache_bytes", "caches"},
                          {"prefill_floor_s", "prefill floor"},
                          {"decode_floor_s", "decode floor"},
                          {"sends_over", "sends over"}},
              .note = "Sizes are for one device of the stage.",
              .audience = setup.stages.size() > 1 ? Audience::all : Audience::programs};
  const Workload peak = at_peak(deployment, deployment.workload, deployment.headroom);
  for (std::size_t stage = 0; stage < setup.stages.size(); ++stage) {
    const Holdings held = holdings_for(setup, stage, deployment, peak);
    const auto floor = [&](PhaseKind kind) {
      return has_phase(peak, kind) ? Value(evaluation.stage_floors[kind][stage]) : Unknown{};
    };
    const auto index = static_cast<Count>(stage);
    const Resource link = link_after(deployment.machine, deployment.parallel.tensor, index);
    table.rows.push_back(
        {"",
         {index + 1, setup.plan.parallel.stage_layers[stage], weights_in(held), caches_in(held),
          floor(PhaseKind::prefill), floor(PhaseKind::decode),
          stage + 1 < setup.stages.size() ? Value(label_of(deployment.machine, link)) : Blank{}}});
  }
  return table;
}

}  // namespace tierline
