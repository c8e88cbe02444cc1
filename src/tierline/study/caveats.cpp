#include "tierline/study/caveats.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/overloaded.hpp"
#include "tierline/machine/figures.hpp"
#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

template <class Kind>
bool has_operation(const Program& program) {
  return std::ranges::any_of(program.operators,
                             [](const Operator& op) { return std::holds_alternative<Kind>(op.operation); });
}

void note_arithmetic(Caveats& caveats, const Program& program, const Numerics& numerics,
                     const Machine& machine) {
  const auto note = [&](const Arithmetic& arithmetic, std::string_view format, std::string_view what) {
    if (auto sentence = describe(arithmetic, fmt::format("{} {}", format, what), machine)) {
      caveats.assumptions.push_back(*std::move(sentence));
    }
  };
  if (has_operation<Matmul>(program)) note(numerics.matrices, numerics.storage.weights.name, "weights");
  if (!has_operation<Attention>(program)) return;
  note(numerics.attention, numerics.storage.kv.name, "keys and values");
  if (bits_per_element(numerics.storage.kv) < 16 && !numerics.attention.converts) {
    caveats.assumptions.emplace_back("The floor runs attention at the fp8 peak, as only some kernels do.");
  }
}

/// The keys of the device's rates that a floor for `totals` rests on.
std::set<std::string> rates_used(const Totals& totals) {
  std::set<std::string> keys;
  for (const Precision precision : every<Precision>) {
    if (totals.matrix_by_precision[precision].value > 0)
      keys.insert(fmt::format("peak.{}", name_of(precision)));
  }
  for (const Resource resource : every<Resource>) {
    if (totals.compulsory[resource].value > 0 && !is_on_chip(resource))
      keys.insert(fmt::format("{}.bandwidth", name_of(resource)));
  }
  return keys;
}

void note_figures(Caveats& caveats, const Machine& machine, const std::set<std::string>& used) {
  for (const auto& [key, figure] : figures_of(machine)) {
    const bool is_assumed = figure.confidence == Confidence::assumed;
    if (!used.contains(key) || !is_doubtful(figure.confidence)) continue;
    const std::string value = std::visit(
        Overloaded{[](const std::string& text) { return text; }, [](auto number) { return display(number); }},
        figure.value);
    (is_assumed ? caveats.assumptions : caveats.warnings)
        .push_back(fmt::format("{} of {} is {}, which is {} ({}); correct it with --set {}=VALUE.", key,
                               machine.name, value, name_of(figure.confidence), figure.source, key));
  }
  if (!machine.note.empty()) caveats.assumptions.push_back(fmt::format("{}: {}", machine.name, machine.note));
}

void note_floor(Caveats& caveats, const Totals& totals, const Machine& machine, Overlap overlap) {
  caveats.assumptions.emplace_back(overlap == Overlap::full
                                       ? "A floor is compulsory work over peak rates, from cold caches, with "
                                         "all resources working at once. It is "
                                         "not an estimate: real runs are slower."
                                       : "With --overlap none, compute, main memory and links take turns at "
                                         "their peak rates. That is a scenario, "
                                         "not a bound: a run that overlaps them can beat it.");
  std::vector<std::string> unknown;
  for (const Resource resource : every<Resource>) {
    if (totals.compulsory[resource].value == 0 || rate_for(totals, machine, resource)) continue;
    if (is_link(resource)) {
      caveats.warnings.push_back(fmt::format(
          "The floor leaves out {0} traffic, as its rate is unknown; give it with --set {0}.bandwidth=RATE.",
          name_of(resource)));
    }
    unknown.push_back(resource_name(machine, resource));
  }
  if (!unknown.empty())
    caveats.left_out.push_back(fmt::format("Time in {}: no peak rate is known.", list_of(unknown, "and")));
  caveats.left_out.emplace_back(
      "Rereads, padding and round trips between kernels: they are in the scheduled bytes.");
}

void note_routing(Caveats& caveats, const Program& program, const Step& step) {
  const auto routed =
      std::ranges::find_if(program.tensors, [](const Tensor& tensor) { return tensor.bank.has_value(); });
  if (routed == program.tensors.end()) return;
  const ExpertBank bank = routed->bank.value_or(ExpertBank{});
  caveats.assumptions.push_back(
      fmt::format("With --routing {}, a step of {} reads {:.1f} of a layer's {} experts on average. A router "
                  "that favours fewer can beat the floor.",
                  name_of(bank.routing), count_of(exact_count(evaluate(per_token, step)), "token"),
                  experts_read(*routed, step), bank.experts));
}

void note_ranks(Caveats& caveats, const Deployment& deployment) {
  const Machine& machine = deployment.machine;
  const RankLayout layout = lay_out_ranks(machine, deployment.tensor_parallel);
  std::vector<std::string> levels;
  const auto add_level = [&](Resource link, Count members) {
    if (members == 1) return;
    levels.push_back(fmt::format("{} over {}", count_of(members, levels.empty() ? "device" : "such group"),
                                 resource_name(machine, link)));
  };
  add_level(Resource::link, layout.on_link);
  add_level(Resource::host_link, layout.groups_in_host);
  add_level(Resource::network, layout.hosts);
  caveats.assumptions.push_back(fmt::format(
      "Bytes and FLOPs are for one device. Collectives are rings of {}{}.", list_of(levels, "and"),
      layout.hosts > 1
          ? fmt::format(", with {} a host", count_of(machine.topology.devices_per_host, "device"))
          : ""));
}

void note_scale_up(Caveats& caveats, const Machine& machine, Count ranks) {
  const Topology& topology = machine.topology;
  const auto rate = link_bandwidth(machine, ranks);
  if (ranks == 1 || !rate) return;
  if (rate < bandwidth(machine, Resource::link)) {
    caveats.assumptions.push_back(
        fmt::format("Each device sends at most {}: link.pair_bandwidth to each of {}.", display(*rate),
                    count_of(ranks - 1, "peer")));
  }
  if (topology.domain && topology.domain->value == 2 && !topology.link_spans_hosts) {
    caveats.assumptions.emplace_back(
        "The cards are bridged in pairs; if yours are not, add --set link.domain=1.");
  }
}

void note_capacity(Caveats& caveats, const Evaluation& evaluation) {
  const Capacity& capacity = evaluation.capacity;
  const Workload& workload = evaluation.workload;
  if (!fits(capacity)) {
    caveats.warnings.push_back(
        fmt::format("This does not fit: a device is {} short. The floors assume that it does.",
                    display(Bytes{} - spare(capacity))));
  } else if (is_tight(capacity)) {
    caveats.warnings.emplace_back(
        "This fits with under 10% to spare, and serving engines commonly reserve that much.");
  }
  if (evaluation.program.is_eager) {
    caveats.assumptions.emplace_back(
        "Each kernel runs over the whole batch, as in eager code, so what passes between kernels counts "
        "where it outgrows the caches.");
  } else if (workload.batch * workload.input > prefill_chunk_tokens) {
    caveats.assumptions.push_back(
        fmt::format("For capacity, prefill runs in chunks of {} tokens, as engines run it.",
                    display(prefill_chunk_tokens)));
  }
  caveats.left_out.emplace_back(
      "From capacity: the runtime's own context, workspaces, graphs and part-filled cache pages. "
      "Hold room back for them with --headroom.");
}

}  // namespace

Caveats caveats_for(const Model& model, const Storage& storage, const Program& program, Count context) {
  Caveats caveats{.warnings = model.warnings};
  if (model.max_context && context > *model.max_context) {
    caveats.warnings.push_back(fmt::format("{} tokens is more than the {} that {} was made for.",
                                           display(context), display(*model.max_context), model.name));
  }
  if (!storage.is_checkpoints && (model.stored_as || model.unread_quantization)) {
    caveats.assumptions.push_back(
        fmt::format("--weights {} replaces the checkpoint's own quantization.", storage.weights.name));
  }
  if (!model.defaults.empty()) {
    caveats.assumptions.push_back(fmt::format("Where the config is silent, the usual values apply: {}.",
                                              list_of(model.defaults, "and")));
  }
  if (!model.dtype && !model.stored_as && storage.is_checkpoints) {
    caveats.assumptions.emplace_back(
        "The config states no dtype, so weights are bf16; choose another with --weights.");
  }
  if (storage.matrices.format != storage.plain) {
    caveats.assumptions.push_back(fmt::format(
        "Sizes in {} include scales, and the tensors that it keeps wider: `tierline model` lists them.",
        storage.weights.name));
  }
  if (const Share unlisted{program.idle.unlisted / (weight_bytes(program) - program.idle.unlisted)};
      std::abs(unlisted.value) > 0.005) {
    caveats.warnings.push_back(
        fmt::format("The checkpoint's tensors take {} {} than its layers should. Sizes follow the "
                    "checkpoint, and traffic the layers.",
                    display(Share{std::abs(unlisted.value)}), unlisted.value > 0 ? "more" : "less"));
  }
  if (kv_bytes_per_token(program, Role::index_cache).value > 0) {
    caveats.assumptions.push_back(fmt::format("The indexer keeps and scores its keys in {}.",
                                              index_cache_encoding(storage).format.name));
  }
  if (program.idle.vision.value > 0)
    caveats.left_out.emplace_back("Work on images: the vision tower counts towards capacity only.");
  if (!storage.is_checkpoints && is_llama_cpp(storage) &&
      program.idle.vision + program.idle.prediction > Bytes{}) {
    caveats.assumptions.emplace_back(
        "A GGUF file holds no vision tower, and may hold no prediction layers; give the file to count only "
        "what it has.");
  }
  if (program.idle.prediction.value > 0) {
    caveats.assumptions.emplace_back(
        "Prediction layers count towards capacity and are not run. Engines load them only to speculate.");
  }
  return caveats;
}

Caveats caveats_for(const Deployment& deployment, const Evaluation& evaluation) {
  const Machine& machine = deployment.machine;
  const Program& program = evaluation.program;
  const Totals& totals = evaluation.phases[PhaseKind::request].totals;
  Caveats caveats = caveats_for(deployment.model, evaluation.plan.numerics.storage, program,
                                deployment.workload.input + deployment.workload.output);
  note_floor(caveats, totals, machine, deployment.overlap);
  note_arithmetic(caveats, program, evaluation.plan.numerics, machine);
  note_routing(caveats, program, last_step(deployment.workload));

  std::set<std::string> used = rates_used(totals);
  used.insert("memory.capacity");
  std::string latencies = "Launching " + count_of(kernel_count(program), "kernel");
  if (deployment.tensor_parallel > 1) {
    note_ranks(caveats, deployment);
    note_scale_up(caveats, machine, totals.ranks_on_link);
    used.insert({"link.domain", "link.pair_bandwidth"});
    latencies += " and the latency of " + count_of(collective_count(program), "collective");
  }
  // Token ids alone never make the host link matter.
  if (lay_out_ranks(machine, deployment.tensor_parallel).groups_in_host == 1)
    used.erase("host_link.bandwidth");
  note_figures(caveats, machine, used);
  caveats.left_out.push_back(latencies + " a step; scheduling, tokenizing and queueing on the host.");
  note_capacity(caveats, evaluation);
  return caveats;
}

Caveats caveats_for(const SingleOperator& op, const Numerics& numerics, const Totals& totals,
                    const Machine& machine, Overlap overlap) {
  Caveats caveats;
  note_floor(caveats, totals, machine, overlap);
  caveats.assumptions.emplace_back(
      "Operands start in main memory. A loop over operands that fit in a cache can beat the floor.");
  note_arithmetic(caveats, op.program, numerics, machine);
  note_routing(caveats, op.program, op.step);
  note_figures(caveats, machine, rates_used(totals));
  caveats.left_out.push_back(fmt::format("Launching {}: microseconds, which outweighs a small operator.",
                                         count_of(kernel_count(op.program), "kernel")));
  return caveats;
}

}  // namespace tierline
