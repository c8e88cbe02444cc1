#include "tierline/serve/serving_caveats.hpp"

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/lower/sharding.hpp"

namespace tierline {
namespace {

Caveats caveats_of(const Server& server) {
  Deployment started = server.deployment;
  started.flags.max_sequences = server.sequences;
  return standing_caveats(started, evaluate(started));
}

void note_scheduler(Caveats& caveats, const Server& server) {
  const Scheduling& rules = server.rules;
  const Deployment& deployment = server.deployment;
  const std::string title = deployment.engine.value_or(EngineProfile{}).title;
  const bool preempts = rules.reserved_output < 1 && !runs_llama_cpp(deployment);
  caveats.assumptions.push_back(
      fmt::format("A step takes up to {} (--chunk-tokens). Prompts {} and {}. {}",
                  count_of(server.step_tokens, "token"), server.cuts_prompts ? "are cut to fit" : "go whole",
                  rules.mixes ? "share steps with decoding" : "stop all decoding meanwhile",
                  preempts ? "When the cache runs out, the latest request is preempted and computed again."
                           : "A request is admitted only if all its output has room."));
  if (needs_mixing_flag(deployment))
    caveats.assumptions.emplace_back(
        "SGLang is started with --enable-mixed-chunk; if yours is not, add --mix off.");
  if (!rules.is_continuous) {
    caveats.warnings.push_back(fmt::format(
        "{} is profiled with fixed batches only; this imagines a server around its kernels.", title));
  }
  if (routed_experts(deployment.model) > 0)
    caveats.assumptions.push_back(
        fmt::format("Routing over experts is {} (--routing).", name_of(deployment.routing)));
  if (deployment.parallel.attention_data > 1)
    caveats.assumptions.emplace_back(
        "The attention groups share the requests evenly, and as if with one cache.");
  if (deployment.overlap == Overlap::none)
    caveats.warnings.emplace_back("--overlap none changes only floors, and nothing in a simulation.");
}

void note_load(Caveats& caveats, const Serving& serving) {
  const Load& load = serving.load;
  const Service& service = serving.service;
  if (load.trace) add_new(caveats, {load.trace->warnings, load.trace->assumptions});
  if (!serving.requests.blocks.empty() &&
      !(service.prefill ? *service.prefill : service.server).rules.caches_prefixes)
    caveats.warnings.emplace_back("The prompts share prefixes, but none is cached; see --prefix-cache.");
  if (load.concurrency > 1) {
    if (load.warm_up == 0)
      caveats.assumptions.emplace_back(
          "All clients start at once, and their first requests count; see --warm-up.");
    if (!load.trace && load.spread == 0)
      caveats.assumptions.emplace_back("All requests are alike, so they move in waves; see --length-spread.");
  }
  if (serving.summary.rejected > 0)
    caveats.warnings.emplace_back(
        "Some requests can never fit. They count in the load and against an SLO, but in no latency.");
}

void note_front_end(Caveats& caveats, const Serving& serving) {
  // From this rate on, the front end falls behind in published runs of SGLang and of TensorRT-LLM.
  constexpr TokenRate strained{10'000};
  const TokenRate each{per_second(serving.summary, serving.summary.output_tokens) /
                       static_cast<double>(serving.service.server.deployment.parallel.data)};
  caveats.left_out.emplace_back(
      "The way between the client and the server, and a front end that falls behind.");
  if (each < strained) return;
  caveats.warnings.push_back(
      fmt::format("A replica streams {} tokens/s. In some published runs the front end fell behind at such "
                  "rates, and first tokens came several times later than estimated.",
                  display(each)));
}

}  // namespace

Caveats caveats_for(const Serving& serving) {
  const Service& service = serving.service;
  Caveats caveats;
  note_load(caveats, serving);
  note_scheduler(caveats, service.prefill ? *service.prefill : service.server);
  add_new(caveats, caveats_of(service.server));
  if (service.prefill) {
    add_new(caveats, caveats_of(*service.prefill));
    caveats.assumptions.push_back(fmt::format(
        "A prompt's cache crosses {} (--transfer) once it is whole and a decode replica has room. The first "
        "token comes with it. No such service was measured.",
        resource_name(service.server.deployment.machine, service.link)));
  }
  note_front_end(caveats, serving);
  return caveats;
}

}  // namespace tierline
