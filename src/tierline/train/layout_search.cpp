#include "tierline/train/layout_search.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/parallel.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/train/layout_rules.hpp"

namespace tierline {
namespace {

constexpr std::size_t most_shown = 8;
constexpr Count most_virtual_stages = 8;
/// With fewer tokens, a context-parallel rank's products are too small to be worth it.
constexpr Count least_context_tokens = 512;

std::vector<Count> choices(std::optional<Count> wish, Count multiple, Count most = max_count) {
  if (wish) return {*wish};
  std::vector<Count> values = divisors_of(multiple);
  std::erase_if(values, [&](Count value) { return value > std::max<Count>(most, 1); });
  return values;
}

/// Layouts whose layers are split alike, and that differ in their pipelines.
using Family = std::vector<TrainingLayout>;

Family family_of(const Training& training, const LayoutWishes& wishes, TrainingLayout layout, Count groups) {
  Family family;
  for (const Count stages : choices(wishes.pipeline, groups, layer_count(training.model))) {
    layout.pipeline = stages;
    layout.data = groups / stages;
    if (groups % stages == 0 && layout.data == wishes.data.value_or(layout.data) &&
        is_possible(training, layout))
      family.push_back(layout);
  }
  return family;
}

/// Tensor parallelism stays within a host or a scale-up link, and splits the sequence too wherever it can.
std::vector<Family> families_of(const Training& training, const LayoutWishes& wishes, Count devices) {
  const Topology& topology = training.machine.topology;
  const Count near = std::max(topology.devices_per_host, value_of(topology.domain).value_or(1));
  TrainingLayout layout = plainest_layout(wishes);
  if (training.offload == Offload::parameters) layout.zero = wishes.zero.value_or(3);
  std::vector<Family> families;
  for (const Count tensor : choices(wishes.tensor, devices, near)) {
    for (const Count context : choices(wishes.context, devices, training.sequence / least_context_tokens)) {
      if (devices % (tensor * context) != 0) continue;
      layout.tensor = tensor;
      layout.context = context;
      layout.sequence_parallel =
          wishes.sequence_parallel || (tensor > 1 && training.sequence % (tensor * context) == 0);
      for (const Count expert :
           choices(wishes.expert, std::max<Count>(routed_experts(training.model), 1), devices)) {
        layout.expert = expert;
        Family family = family_of(training, wishes, layout, devices / (tensor * context));
        if (!family.empty()) families.push_back(std::move(family));
      }
    }
  }
  return families;
}

/// Those that leave devices idle in a host go, unless there are no others.
void keep_whole_hosts(std::vector<Family>& families, const Training& training) {
  std::vector<Family> whole = families;
  for (Family& family : whole)
    std::erase_if(family, [&](const TrainingLayout& layout) { return !fills_its_hosts(training, layout); });
  std::erase(whole, Family{});
  if (!whole.empty()) families = std::move(whole);
}

bool is_better(const LayoutTrial& a, const LayoutTrial& b) {
  if (a.fits != b.fits) return a.fits;
  return a.fits ? std::pair(a.time.value, a.peak) < std::pair(b.time.value, b.peak) : a.fullness < b.fullness;
}

/// Finds the best way to run layouts whose degrees are settled.
class ScheduleSearch {
 public:
  ScheduleSearch(const Training& training, const LayoutWishes& wishes)
      : m_training(training), m_wishes(wishes), m_planner(training), m_estimator(estimator_for(training)) {}

  [[nodiscard]] Count tried() const { return m_tried; }

  LayoutTrial best_for(TrainingLayout layout) {
    m_best.reset();
    for (const Count zero : zero_stages(layout)) {
      layout.zero = zero;
      for (Count chunks = m_wishes.virtual_stages.value_or(1);
           chunks <= m_wishes.virtual_stages.value_or(most_virtual_stages); ++chunks) {
        layout.virtual_stages = chunks;
        layout.stage_layers = m_wishes.stage_layers;
        layout.micro_batch = m_wishes.micro_batch.value_or(1);
        if (!is_possible(m_training, layout)) continue;
        if (layout.pipeline > 1 && layout.stage_layers.empty())
          layout.stage_layers = balanced_layers(m_planner.plan(layout));
        try_micro_batches(layout);
      }
    }
    // Even stages may need less room, and so less recomputation.
    layout = m_best.value_or(LayoutTrial{}).layout;
    if (std::exchange(layout.stage_layers, m_wishes.stage_layers) != m_wishes.stage_layers)
      try_micro_batches(layout);
    return m_best.value_or(LayoutTrial{});
  }

 private:
  /// In a pipeline the later stages of ZeRO save nothing, and a lone replica has nothing to share.
  [[nodiscard]] std::vector<Count> zero_stages(const TrainingLayout& layout) const {
    if (m_wishes.zero || m_training.offload == Offload::parameters) return {layout.zero};
    if (layout.pipeline > 1) return {layout.context * layout.data > 1 ? 1 : 0};
    if (layout.context * layout.data > 1) return {0, 1, 2, 3};
    return m_training.offload == Offload::none ? std::vector<Count>{0} : std::vector<Count>{0, 2};
  }

  /// What does not fit will not with a larger micro-batch. Nor is a pipeline faster again, once its bubble
  /// has grown by more than its products gain.
  void try_micro_batches(TrainingLayout layout) {
    std::optional<Seconds> last;
    for (const Count batch : choices(m_wishes.micro_batch, m_training.global_batch / layout.data)) {
      layout.micro_batch = batch;
      if (!is_possible(m_training, layout)) continue;
      const auto time = try_recomputing(layout);
      if (!time || (layout.pipeline > 1 && last && *time > *last)) return;
      last = time;
    }
  }

  /// The least that fits is the fastest. Its time, if any does.
  std::optional<Seconds> try_recomputing(TrainingLayout layout) {
    for (const Recompute recompute : every<Recompute>) {
      if (recompute != m_wishes.recompute.value_or(recompute)) continue;
      layout.recompute = recompute;
      if (const auto time = consider(m_planner.plan(layout))) return time;
    }
    return std::nullopt;
  }

  std::optional<Seconds> consider(const StepPlan& plan) {
    ++m_tried;
    const TrainingMemory memory = memory_of(plan);
    if (!fits(memory) && m_best && m_best->fullness <= fullness_of(memory)) return std::nullopt;
    const LayoutTrial trial = trial_of(plan, memory, floor_of(plan), m_estimator);
    if (!m_best || is_better(trial, *m_best)) m_best = trial;
    return trial.fits ? std::optional(trial.time) : std::nullopt;
  }

  const Training& m_training;
  const LayoutWishes& m_wishes;
  StepPlanner m_planner;
  Estimator m_estimator;
  std::optional<LayoutTrial> m_best;
  Count m_tried = 0;
};

[[noreturn]] void refuse_devices(const Training& training, const LayoutWishes& wishes, Count devices) {
  constexpr Count farthest = 1024;
  std::vector<std::string> nearest;
  for (const Count way : {-1, 1}) {
    for (Count count = devices + way; count > 0 && std::abs(count - devices) <= farthest; count += way) {
      if (families_of(training, wishes, count).empty()) continue;
      nearest.push_back(std::to_string(count));
      break;
    }
  }
  if (nearest.empty()) require_possible(training, plainest_layout(wishes), devices);
  throw InputError(
      fmt::format("--devices {}: with these flags, no layout divides {} and --global-batch {} among so many",
                  devices, training.model.name, training.global_batch),
      nearest.empty() ? "raise --global-batch, or use fewer devices"
                      : "the nearest that work are --devices " + list_of(nearest, "or"));
}

}  // namespace

TrainingLayout plainest_layout(const LayoutWishes& wishes) {
  const Count chunks = wishes.virtual_stages.value_or(1);
  return {.tensor = wishes.tensor.value_or(1),
          .context = wishes.context.value_or(1),
          .data = wishes.data.value_or(1),
          .pipeline = wishes.pipeline.value_or(std::max<Count>(std::ssize(wishes.stage_layers) / chunks, 1)),
          .expert = wishes.expert.value_or(1),
          .virtual_stages = chunks,
          .stage_layers = wishes.stage_layers,
          .micro_batch = wishes.micro_batch.value_or(1),
          .zero = wishes.zero.value_or(0),
          .recompute = wishes.recompute.value_or(Recompute::none),
          .sequence_parallel = wishes.sequence_parallel};
}

LayoutSearch search_layouts(const Training& training, const LayoutWishes& wishes, Count devices) {
  std::vector<Family> families = families_of(training, wishes, devices);
  if (families.empty()) refuse_devices(training, wishes, devices);
  keep_whole_hosts(families, training);
  std::vector<LayoutSearch> parts(families.size());
  in_parallel(families.size(), [&](std::size_t family) {
    ScheduleSearch search(training, wishes);
    for (const TrainingLayout& layout : families[family])
      parts[family].best.push_back(search.best_for(layout));
    parts[family].tried = search.tried();
  });

  LayoutSearch whole{devices};
  for (const LayoutSearch& part : parts) {
    whole.tried += part.tried;
    whole.best.insert(whole.best.end(), part.best.begin(), part.best.end());
  }
  std::ranges::stable_sort(whole.best, is_better);
  whole.best.resize(std::min(whole.best.size(), most_shown));
  if (whole.best.front().fits)
    std::erase_if(whole.best, [](const LayoutTrial& trial) { return !trial.fits; });
  return whole;
}

}  // namespace tierline
