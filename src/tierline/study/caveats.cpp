#include "tierline/study/caveats.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/overloaded.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/machine/achieved.hpp"
#include "tierline/machine/figures.hpp"
#include "tierline/program/residency.hpp"
#include "tierline/study/capacity_caveats.hpp"
#include "tierline/study/placement_caveats.hpp"

namespace tierline {
namespace {

/// As a share of a floor.
constexpr double negligible_time = 0.001;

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

/// Token ids and embedding rows never make the host matter.
std::set<std::string> rates_that_matter(const Totals& totals, const Floor& floor) {
  std::set<std::string> used = rates_used(totals);
  for (const Resource resource : {Resource::host_link, Resource::host}) {
    if (floor.by_resource[resource] / floor.time < negligible_time)
      used.erase(fmt::format("{}.bandwidth", name_of(resource)));
  }
  return used;
}

std::set<std::string> rates_that_matter(const Evaluation& evaluation) {
  const Phase& request = evaluation.phases[PhaseKind::request];
  return rates_that_matter(request.totals, request.floor);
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
  if (has_probed_peaks(machine)) {
    caveats.assumptions.push_back(fmt::format(
        "{} has no datasheet: its peak rates are what a probe achieved, so these floors can be beaten.",
        machine.name));
  }
  caveats.assumptions.emplace_back(
      overlap == Overlap::full
          ? "A floor is compulsory work over peak rates, from cold caches, with all resources working at "
            "once. It is not an estimate: real runs are slower."
          : "With --overlap none, compute, main memory and links take turns at their peak rates. That is a "
            "scenario, not a bound: a run that overlaps them can beat it.");
  std::vector<std::string> unknown;
  for (const Resource resource : every<Resource>) {
    if (totals.compulsory[resource].value == 0 || rate_for(totals, machine, resource)) continue;
    if (is_link(resource) || totals.stalled[resource].value > 0) {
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
  const double tokens = evaluate(per_pooled_token, step);
  std::string text =
      fmt::format("With --routing {}, a step of {} reads {:.1f} of a layer's {} experts on average",
                  name_of(bank.routing), count_of(exact_count(std::round(tokens)), "token"),
                  experts_touched(bank, tokens), bank.experts);
  if (bank.parts > 1) text += fmt::format(", {:.2f} on the busiest rank", experts_read(*routed, step));
  if (tokens > 1 || bank.parts > 1) text += ". A router that spreads them otherwise can beat the floor";
  caveats.assumptions.push_back(text + ".");
}

}  // namespace

Caveats caveats_for(const Totals& totals, const Machine& machine) {
  Caveats caveats;
  note_floor(caveats, totals, machine, Overlap::full);
  std::set<std::string> used = rates_that_matter(totals, floor_of(totals, machine, Overlap::full));
  used.insert("memory.capacity");
  note_figures(caveats, machine, used);
  return caveats;
}

Caveats caveats_for(const Model& model, Count context) {
  Caveats caveats{.warnings = model.warnings};
  if (model.max_context && context > *model.max_context) {
    caveats.warnings.push_back(fmt::format("{} tokens is more than the {} that {} was made for.",
                                           display(context), display(*model.max_context), model.name));
  }
  if (!model.defaults.empty()) {
    caveats.assumptions.push_back(fmt::format("Where the config is silent, the usual values apply: {}.",
                                              list_of(model.defaults, "and")));
  }
  return caveats;
}

Caveats caveats_for(const Model& model, const Storage& storage, const Program& program, Count context) {
  Caveats caveats = caveats_for(model, context);
  if (!storage.is_checkpoints && (model.stored_as || model.unread_quantization)) {
    caveats.assumptions.push_back(
        fmt::format("--weights {} replaces the checkpoint's own quantization.", storage.weights.name));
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
  if (program.idle.vision.value > 0) {
    caveats.left_out.emplace_back(
        "Image tokens and work on images: the vision tower's weights count, and no more.");
  }
  if (!storage.is_checkpoints && is_llama_cpp(storage) &&
      program.idle.vision + program.idle.prediction > Bytes{}) {
    caveats.assumptions.emplace_back(
        "A GGUF file holds no vision tower, and may hold no prediction layers; give the file to count only "
        "what it has.");
  }

  return caveats;
}

Caveats standing_caveats(const Deployment& deployment, const Evaluation& evaluation) {
  const Machine& machine = deployment.machine;
  const Setup& setup = evaluation.setup;
  const Program& program = setup.stages[evaluation.busiest[PhaseKind::request]];
  Caveats caveats = caveats_for(deployment.model, setup.plan.numerics.storage, setup.stages.front(),
                                deployment.workload.input + deployment.workload.output);
  note_arithmetic(caveats, program, setup.plan.numerics, machine);
  note_placement(caveats, deployment, setup);

  std::set<std::string> used = rates_that_matter(evaluation);
  used.insert("memory.capacity");
  if (deployment.parallel.tensor > 1) used.insert({"link.domain", "link.pair_bandwidth"});
  note_figures(caveats, machine, used);
  if (deployment.engine && is_cpu(machine))
    caveats.assumptions.emplace_back("The engine's reserves are those that it takes on a GPU.");
  note_capacity(caveats, deployment, setup, evaluation.capacity);
  return caveats;
}

Caveats caveats_for(const Deployment& deployment, const Evaluation& evaluation) {
  const Setup& setup = evaluation.setup;
  Caveats caveats;
  note_floor(caveats, evaluation.phases[PhaseKind::request].totals, deployment.machine, deployment.overlap);
  note_routing(caveats, setup.stages[evaluation.busiest[PhaseKind::request]],
               last_step(setup, deployment, deployment.workload));
  note_batch(caveats, deployment, evaluation);

  Count collectives = 0;
  for (const Program& stage : setup.stages) collectives += collective_count(stage);
  caveats.left_out.push_back(
      fmt::format("Of the floor: launching {}{} a step, and the host's work. Of the estimate too: tokenizing "
                  "and queueing.",
                  count_of(kernels_in(setup), "kernel"),
                  collectives > 0 ? " and the latency of " + count_of(collectives, "collective") : ""));
  add_new(caveats, standing_caveats(deployment, evaluation));
  return caveats;
}

void add_new(Caveats& caveats, const Caveats& more) {
  for (const auto list : {&Caveats::warnings, &Caveats::assumptions, &Caveats::left_out}) {
    for (const std::string& sentence : more.*list) add_once(caveats.*list, sentence);
  }
}

void note_achieved_rates(Caveats& caveats, const Machine& machine, const Evaluation& achieved) {
  const std::set<std::string> used = rates_that_matter(achieved);
  std::vector<std::string> unmeasured;
  for (const auto& [key, figure] : figures_of(at_achieved_rates(machine).value_or(machine))) {
    if (used.contains(key) && figure.confidence != Confidence::probed) unmeasured.push_back(key);
  }
  caveats.assumptions.push_back(fmt::format(
      "A floor at achieved rates takes what was measured on the device for its peaks, and can be beaten.{}",
      unmeasured.empty() ? "" : " It keeps the datasheet's " + list_of(unmeasured, "and") + "."));
}

Caveats caveats_for(const SingleOperator& op, const Numerics& numerics, const Totals& totals,
                    const Machine& machine, Overlap overlap) {
  Caveats caveats;
  note_floor(caveats, totals, machine, overlap);
  caveats.assumptions.emplace_back(
      "Operands start in main memory. A loop over operands that fit in a cache can beat the floor.");
  note_arithmetic(caveats, op.program, numerics, machine);
  note_routing(caveats, op.program, op.step);
  if (const auto* collective = std::get_if<Collective>(&op.program.operators.front().operation))
    note_ranks(caveats, machine, collective->ranks);
  note_figures(caveats, machine, rates_used(totals));
  caveats.left_out.push_back(fmt::format("Of the floor: launching {}, which outweighs a small operator.",
                                         count_of(kernel_count(op.program), "kernel")));
  return caveats;
}

}  // namespace tierline
