#include "tierline/study/placement_caveats.hpp"

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/machine/topology.hpp"

namespace tierline {
namespace {

void note_scale_up(Caveats& caveats, const Machine& machine, Count ranks) {
  const Topology& topology = machine.topology;
  const auto rate = link_bandwidth(machine, ranks);
  if (ranks == 1 || !rate) return;
  if (rate < bandwidth(machine, Resource::link)) {
    caveats.assumptions.push_back(
        fmt::format("Each device sends at most {}: {} of a {} use only the wires between them.",
                    display(*rate), count_of(ranks, "device"), name_of(fabric_of(machine))));
  }
  if (value_of(topology.domain) == 2 && !topology.link_spans_hosts)
    caveats.assumptions.emplace_back(
        "The cards are bridged in pairs; if yours are not, add --topology pcie.");
}

void note_host_work(Caveats& caveats, const Deployment& deployment, const Plan& plan) {
  const EngineFlags& flags = deployment.flags;
  if (!plan.on_host) {
    if (flags.gpu_layers.value_or(max_count) <= layer_count(deployment.model) || flags.cpu_moe > 0) {
      caveats.assumptions.emplace_back(
          "On unified memory, layers on the CPU use the same pool and bus, so all are priced as the "
          "device's.");
    }
    return;
  }
  if (plan.on_host->layers == 0 && plan.on_host->expert_layers == 0 && !plan.on_host->attention) return;
  caveats.assumptions.push_back(
      fmt::format("In a step of under {} tokens the CPU computes what the host keeps, and the device waits. "
                  "In a larger one the weights that it uses are copied to the device.",
                  least_tokens_for_device));
  caveats.left_out.emplace_back("The CPU's arithmetic: only its memory traffic is in the floor.");
}

void note_streaming(Caveats& caveats, const Deployment& deployment, const Program& program) {
  const Streamed& streamed = deployment.streamed;
  if (runs_llama_cpp(deployment) || !streams_anything(streamed)) return;
  caveats.assumptions.push_back(fmt::format(
      "What is offloaded is read from {} memory in every step that uses it, {}.{}",
      streamed.pinned ? "pinned" : "pageable",
      streamed.prefetched ? "while the device works" : "and the device waits for it",
      program.host.sharers > 1 ? fmt::format(" {} devices share the host's bandwidth.", program.host.sharers)
                               : ""));
}

void note_speculation(Caveats& caveats, const Deployment& deployment, const Speculation& speculation) {
  caveats.assumptions.push_back(
      fmt::format("Each of {} is kept with a chance of {} (--acceptance), so a round yields {:.2f} tokens. "
                  "Decode is the mean for each token, drafting included; a better draft beats its floor.",
                  count_of(speculation.tokens, "drafted token"), display(Share{speculation.acceptance}),
                  tokens_per_round(speculation)));
  if (speculation.drafter == Speculation::Drafter::model &&
      speculation.model.vocabulary != deployment.model.vocabulary) {
    caveats.warnings.push_back(
        fmt::format("The draft has a vocabulary of {} and the model one of {}; engines may refuse that.",
                    display(speculation.model.vocabulary), display(deployment.model.vocabulary)));
  }
}

void note_steps(Caveats& caveats, const Deployment& deployment, const Setup& setup) {
  const Program& program = setup.stages.front();
  const SequenceGroup prompts = prompts_of(setup, deployment, deployment.workload);
  const Count tokens = prompts.sequences * prompts.new_tokens;
  if (deployment.workload.prefix > 0) {
    caveats.assumptions.push_back(fmt::format("{} of each prompt are cached already.{}",
                                              count_of(prompts.cached_tokens, "token"),
                                              prompts.shared_tokens > 0 && prompts.sequences > 1
                                                  ? " They are held once, and the floor reads them once a "
                                                    "step; most kernels read them for each sequence."
                                                  : ""));
  }
  const auto chunk = chunk_limit(deployment, deployment.workload);
  if (chunk && tokens > *chunk) {
    caveats.assumptions.push_back(
        fmt::format("Prefill takes {} of at most {} tokens (--chunk-tokens), and each reads the weights.",
                    count_of(ceil_div(tokens, *chunk), "step"), display(*chunk)));
  } else if (!chunk && !deployment.engine && !program.is_eager && tokens > prefill_chunk_tokens) {
    caveats.assumptions.push_back(
        fmt::format("For capacity, prefill runs in chunks of {} tokens, as engines run it.",
                    display(prefill_chunk_tokens)));
  }
  const Count decoded = exact_count(evaluate(per_token, last_step(setup, deployment, deployment.workload)));
  if (chunk && deployment.workload.output > 1 && decoded > *chunk) {
    caveats.warnings.push_back(
        fmt::format("A step of decode is priced whole, but its {} are more than a chunk of {}.",
                    count_of(decoded, "token"), display(*chunk)));
  }
  if (program.is_eager) {
    caveats.assumptions.emplace_back(
        "Each kernel runs over the whole step, as in eager code, so what passes between kernels counts where "
        "it outgrows the caches.");
  }
}

}  // namespace

void note_ranks(Caveats& caveats, const Machine& machine, Count ranks) {
  if (ranks == 1) return;
  const RankLayout layout = lay_out_ranks(machine, ranks);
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
      "Bytes and FLOPs are for one device. Collectives join {}{}.", list_of(levels, "and"),
      layout.hosts > 1 ? fmt::format(", with {} a host", count_of(ranks / layout.hosts, "device")) : ""));
  if (layout.hosts > ceil_div(ranks, machine.topology.devices_per_host)) {
    caveats.warnings.push_back(
        fmt::format("Hosts take equal numbers of ranks, so {} are spread over {} hosts.", display(ranks),
                    display(layout.hosts)));
  }
  note_scale_up(caveats, machine, layout.on_link);
  if (layout.groups_in_host > 1 && !machine.topology.host_staging) {
    caveats.assumptions.emplace_back(
        "Cards copy straight to each other; if yours cannot, as GeForce cards cannot, add --host-staging "
        "on.");
  }
}

void note_placement(Caveats& caveats, const Deployment& deployment, const Setup& setup) {
  note_ranks(caveats, deployment.machine, deployment.parallel.tensor);
  note_host_work(caveats, deployment, setup.plan);
  note_streaming(caveats, deployment, setup.stages.front());
  if (deployment.speculation) note_speculation(caveats, deployment, *deployment.speculation);
}

void note_batch(Caveats& caveats, const Deployment& deployment, const Evaluation& evaluation) {
  const Parallelism& parallel = deployment.parallel;
  if (parallel.pipeline > 1) {
    caveats.assumptions.emplace_back(
        "Stages overlap in prefill. In decode the batch passes through them as one, so their floors add; an "
        "engine that keeps several smaller batches in flight can beat that.");
  }
  if (parallel.data * parallel.attention_data > 1) {
    caveats.assumptions.push_back(
        fmt::format("The batch is dealt over {}, and the busiest has {}.",
                    count_of(parallel.data * parallel.attention_data,
                             parallel.attention_data > 1 ? "attention group" : "replica"),
                    count_of(sequences_here(deployment, deployment.workload), "sequence")));
  }
  note_steps(caveats, deployment, evaluation.setup);
  if (!fits(evaluation.capacity)) {
    caveats.warnings.push_back(fmt::format("This does not fit: {}. The floors assume that it does.",
                                           describe_shortage(deployment, evaluation.capacity)));
  }
}

}  // namespace tierline
