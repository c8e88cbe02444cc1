#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/model/load.hpp"
#include "tierline/study/adviser.hpp"

namespace tierline {
namespace {

/// A draft model is worth trying if it is this many times narrower and shallower, taken together.
constexpr double least_draft_ratio = 8;

void try_fusion(Adviser& adviser) {
  if (adviser.base.attention == AttentionKernel::naive) {
    adviser.consider("--attention flash",
                     adviser.changed([](Deployment& d) { d.attention = AttentionKernel::flash; }),
                     "a kernel for this head size and mask");
  }
  if (adviser.base.fusion == Fusion::full) return;
  const Deployment fused = adviser.changed([](Deployment& d) { d.fusion = Fusion::full; });
  adviser.consider("--fusion full", fused,
                   fmt::format("a compiler or fused kernels; also spares {} launches a step",
                               display(kernels_in(adviser.now.setup) - kernels_in(set_up(fused)))));
}

/// Twice the batch, or as near to that as fits.
void try_batch(Adviser& adviser) {
  const Count now = adviser.base.workload.batch;
  const Count batch =
      std::min(2 * now, largest_batch(adviser.now.setup, adviser.base).value_or(limits::sequences));
  if (batch == 0 || batch == now) return;
  adviser.consider(fmt::format("--batch {}", batch),
                   adviser.changed([&](Deployment& d) { d.workload.batch = batch; }),
                   [&](const Advice& advice) {
                     const Factor slowdown{advice.estimate / adviser.expected[adviser.focus].time};
                     return batch < now ? fmt::format("{} fewer at a time", count_of(now - batch, "user"))
                                        : fmt::format("each user waits {} as long", display(slowdown));
                   });
}

/// The smallest preset of the same family and vocabulary, if it is much smaller than `model`.
std::optional<std::string> draft_preset(const Model& model) {
  const auto size_of = [](const Model& one) {
    return static_cast<double>(layer_count(one)) * std::pow(static_cast<double>(one.hidden), 2);
  };
  std::optional<std::string> best;
  double smallest = size_of(model) / least_draft_ratio;
  for (const Model& preset : presets_with_vocabulary(model.vocabulary)) {
    if (preset.family != model.family || size_of(preset) > smallest) continue;
    best = preset.name;
    smallest = size_of(preset);
  }
  return best;
}

void try_speculation(Adviser& adviser) {
  if (adviser.base.speculation || adviser.focus == PhaseKind::prefill || adviser.base.workload.output == 1)
    return;
  std::string draft = "head";
  if (!adviser.base.model.prediction)
    draft = runs_llama_cpp(adviser.base) ? "ngram" : draft_preset(adviser.base.model).value_or("ngram");
  const Speculation speculation = speculation_with(draft, load_preset);
  adviser.consider(fmt::format("--draft {}", draft),
                   adviser.changed([&](Deployment& d) { d.speculation = speculation; }),
                   fmt::format("only if {} of drafts are kept", display(Share{speculation.acceptance})));
}

void try_prefix(Adviser& adviser) {
  const Workload& workload = adviser.base.workload;
  const bool frees_room = adviser.needs_room() && workload.batch > 1;
  if (workload.prefix > 0 || workload.input < 2 || (adviser.focus == PhaseKind::decode && !frees_room))
    return;
  adviser.consider(fmt::format("--prefix {}", workload.input / 2),
                   adviser.changed([&](Deployment& d) { d.workload.prefix = workload.input / 2; }),
                   "only if the prompts start alike, and that half is cached");
}

/// Larger chunks read the weights less often; smaller ones need less room.
void try_chunks(Adviser& adviser) {
  const SequenceGroup prompts = prompts_of(adviser.now.setup, adviser.base, adviser.base.workload);
  const auto chunk = chunk_limit(adviser.base, adviser.base.workload);
  const auto with = [&](Count tokens) {
    return adviser.changed([&](Deployment& d) { d.flags.chunk_tokens = tokens; });
  };
  const Resource limit = limit_of(adviser.now.phases[PhaseKind::prefill].floor);
  const bool reads_weights = limit == Resource::memory || limit == Resource::host ||
                             (limit == Resource::host_link && adviser.now.capacity.on_host.value > 0);
  constexpr Count small_chunk = 512;
  if (adviser.needs_room() && would_fit(with(small_chunk))) {
    adviser.consider(fmt::format("--chunk-tokens {}", small_chunk), with(small_chunk),
                     "prefill reads the weights more often");
  } else if (chunk && *chunk < prompts.sequences * prompts.new_tokens && reads_weights) {
    adviser.consider(fmt::format("--chunk-tokens {}", 4 * *chunk), with(4 * *chunk),
                     "more activations; longer stalls in decode");
  }
}

/// Where the cache is allocated in large pieces, and that is why it does not fit.
void try_paging(Adviser& adviser) {
  if (!adviser.needs_room()) return;
  constexpr Count small_page = 16;
  const Count length = adviser.base.workload.input + adviser.base.workload.output;
  const Deployment shorter = adviser.changed([&](Deployment& d) { d.flags.max_context = length; });
  if (adviser.base.flags.max_context && would_fit(shorter))
    adviser.consider(fmt::format("--max-context {}", length), shorter, "longer requests are refused");
  const Deployment paged = adviser.changed([&](Deployment& d) { d.flags.page_tokens = small_page; });
  if (paging_for(adviser.base).page_tokens > small_page && would_fit(paged))
    adviser.consider(fmt::format("--page-tokens {}", small_page), paged, "a kernel that reads a paged cache");
}

}  // namespace

void try_techniques(Adviser& adviser) {
  for (const auto& technique : {try_fusion, try_batch, try_speculation, try_prefix, try_chunks, try_paging})
    technique(adviser);
}

}  // namespace tierline
