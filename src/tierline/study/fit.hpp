#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tierline/study/capacity.hpp"

namespace tierline {

/// What to search for, with the rest of a deployment as it is.
enum class Goal : std::uint8_t {
  context,     ///< the most tokens in a sequence, input and output together
  batch,       ///< the most sequences
  devices,     ///< the fewest
  gpu_layers,  ///< the most
  cpu_moe,     ///< the fewest
};
constexpr auto names_of(Goal /*tag*/) {
  return make_names("context", "batch", "devices", "gpu-layers", "cpu-moe");
}

/// What keeps an answer from being better.
enum class Bound : std::uint8_t {
  memory,   ///< one step further does not fit
  model,    ///< its longest context
  engine,   ///< the most sequences that it runs
  input,    ///< the limits on input
  nothing,  ///< it fits on one device, or with nothing on the host
};
constexpr auto names_of(Bound /*tag*/) { return make_names("memory", "model", "engine", "input", "nothing"); }

struct Fit {
  Count value = 0;
  Bound bound = Bound::memory;
  Deployment deployment;  ///< with that value
};

/// Nothing if no value fits.
std::optional<Fit> fit(const Deployment& deployment, Goal goal, View view = View::engine);

/// For a deployment that fits in several stages: the fewest devices with as few stages as hosts allow, if
/// that is fewer stages.
std::optional<Deployment> with_fewest_stages(const Deployment& deployment);

/// Those that can be asked of `deployment`.
std::vector<Goal> goals_for(const Deployment& deployment);

/// One goal, with the engine's reserves and without.
struct FitAnswer {
  Goal goal = Goal::context;
  std::optional<Fit> found;
  std::optional<Fit> ideal;
};
std::vector<FitAnswer> fit_all(const Deployment& deployment, const std::vector<Goal>& goals);

/// The flags that turn one split into another, such as "--tp 4 --pp 2".
std::string flags_between(const Parallelism& from, const Parallelism& to);

/// The splits into `stages` stages that the model and its engine allow, by rising tensor-parallel degree.
std::vector<Parallelism> tensor_splits(const Deployment& deployment, Count stages);

}  // namespace tierline
