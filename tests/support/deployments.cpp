#include "support/deployments.hpp"

#include <algorithm>

#include "tierline/lower/lower.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"
#include "tierline/study/engine_limits.hpp"

namespace tierline::test {
namespace {

Mixer random_mixer(Random& random) {
  const Count groups = Count{1} << random.between(0, 3);
  const Count heads = groups * random.between(1, 8);
  const auto width = [&] { return 16 * random.between(1, 16); };
  switch (random.between(0, 7)) {
    case 0:
      return MambaMixer{24 * random.scale(8), random.scale(5), random.scale(6), random.between(1, 4),
                        random.coin(),        random.coin(),   random.coin()};
    case 1:
      return Mamba2Mixer{heads, width(), groups, width(), random.between(1, 4), random.coin(), random.coin()};
    case 2: return DeltaMixer{groups, heads, width(), width(), random.between(1, 4)};
    case 3: {
      LatentMixer latent{heads,        random.coin() ? std::optional(width()) : std::nullopt,
                         4 * width(),  width(),
                         width(),      width(),
                         random.coin()};
      if (random.coin()) latent.indexer = Indexer{random.scale(5), width(), random.scale(11)};
      return latent;
    }
    default: break;
  }
  const auto window = random.coin() ? std::optional(random.scale(13)) : std::nullopt;
  return AttentionMixer{heads,
                        groups,
                        width(),
                        window,
                        window >= 16 && random.coin(),
                        random.coin(),
                        random.coin(),
                        static_cast<QkNorm>(random.between(0, 2)),
                        random.coin(),
                        random.coin(),
                        random.coin()};
}

FeedForward random_feed_forward(Random& random) {
  const auto mlp = [&] { return Mlp{24 * random.scale(10), random.coin(), random.coin()}; };
  if (random.coin()) return mlp();
  const Count count = random.scale(8);
  return Experts{count,         random.between(1, std::min<Count>(count, 8)),
                 mlp(),         random.coin() ? std::optional(mlp()) : std::nullopt,
                 random.coin(), random.coin()};
}

Model random_model(Random& random) {
  Model model{.name = "random",
              .hidden = 8 * random.scale(11),
              .vocabulary = random.scale(18),
              .wiring = static_cast<Wiring>(random.between(0, 4)),
              .norm_bias = random.coin(),
              .embedding_norm = random.coin(),
              .final_norm = random.coin(),
              .positions = random.coin() ? 0 : random.scale(12),
              .tied_head = random.coin(),
              .head_bias = random.coin(),
              .dtype = random.coin() ? formats::bf16 : formats::fp16};
  std::vector<Layer> layers;
  for (Count kinds = random.between(1, 2); kinds > 0; --kinds) {
    const Layer layer{random_mixer(random), random_feed_forward(random)};
    layers.insert(layers.end(), random.scale(6), layer);
  }
  model.groups = group_layers(layers);
  return model;
}

}  // namespace

const Machine& device(std::string_view id) {
  const auto found = std::ranges::find(catalogue(), id, &Machine::id);
  if (found == catalogue().end()) throw std::logic_error("no device " + std::string(id));
  return *found;
}

Deployment deploy(std::string_view preset, std::string_view device_id, Workload workload, Count ranks) {
  return {.model = load_preset(preset),
          .machine = device(device_id),
          .workload = workload,
          .parallel = {.tensor = ranks}};
}

Deployment random_deployment(Random& random) {
  Deployment deployment{.model = random_model(random),
                        .machine = random.pick(catalogue()),
                        .workload = {random.scale(9), random.scale(15), random.scale(8)},
                        .weights = random.pick(weight_schemes()),
                        .kv = random.pick(kv_formats()),
                        .fusion = random.pick(every<Fusion>),
                        .attention = random.pick(every<AttentionKernel>),
                        .overlap = random.pick(every<Overlap>)};
  deployment.parallel.tensor = random.pick(tensor_parallel_degrees(deployment.model));
  return deployment;
}

namespace {

Parallelism random_split(const Model& model, Random& random) {
  Parallelism split{.tensor = random.pick(tensor_parallel_degrees(model)),
                    .pipeline = random.coin() ? 1 : random.between(1, std::min<Count>(layer_count(model), 5)),
                    .data = random.scale(2)};
  for (const auto degree : {&Parallelism::expert, &Parallelism::attention_data}) {
    Parallelism finer = split;
    finer.*degree = random.coin() ? split.tensor : 2;
    if (random.coin() && is_splittable(model, finer)) split = finer;
  }
  return split;
}

void add_random_engine(Deployment& deployment, Random& random) {
  const auto versions = make_names("vllm", "vllm@0.6", "vllm@0.19", "sglang", "sglang@0.4", "tensorrt-llm",
                                   "transformers", "torch-compile", "llama.cpp", "llama.cpp");
  deployment.engine = find_profile(random.pick(versions));
  deployment.kv.reset();
  const EngineLimits& limits = deployment.engine->limits;
  if (!limits.streams_cache) deployment.streamed.kv_share = 0;
  if (!limits.streams_weights) deployment.streamed.weight_share = 0;
  if (!limits.has_ranks) deployment.parallel = {.pipeline = deployment.parallel.pipeline};
  if (objection_to_split(deployment, deployment.parallel)) deployment.parallel.pipeline = 1;
  if (!runs_llama_cpp(deployment)) return;
  const Count layers = layer_count(deployment.model);
  deployment.weights = parse_weight_scheme(random.coin() ? "q4_k_m" : "fp16");
  deployment.streamed = {.kv_share = random.between(0, 3) == 0 ? 1.0 : 0.0};
  deployment.flags.page_tokens.reset();
  if (random.coin()) deployment.flags.gpu_layers = random.between(0, layers + 1);
  if (routed_experts(deployment.model) > 0) deployment.flags.cpu_moe = random.between(0, layers);
}

}  // namespace

Deployment random_placement(Random& random) {
  Deployment deployment = random_deployment(random);
  const auto share = [&] { return random.coin() ? 0 : static_cast<double>(random.between(0, 10)) / 10; };
  deployment.parallel = random_split(deployment.model, random);
  deployment.machine.topology.devices_per_host = random.scale(3);
  deployment.machine.topology.host_staging = random.coin();
  if (!has_unified_memory(deployment.machine))
    deployment.streamed = {share(), {}, share(), random.coin(), random.coin()};
  if (random.coin()) deployment.workload.prefix = random.between(0, deployment.workload.input - 1);
  if (random.coin()) deployment.flags.chunk_tokens = random.scale(12);
  if (random.coin()) deployment.flags.page_tokens = random.scale(7);
  if (random.between(0, 2) == 0) {
    deployment.model.prediction = Prediction{deployment.model.groups.back().layer, 1};
    deployment.speculation =
        speculation_with(random.pick(make_names("head", "ngram", "smollm2-135m")), load_preset);
  }
  deployment.headroom = {share() / 4, share()};
  if (random.between(0, 3) > 0) add_random_engine(deployment, random);
  return deployment;
}

double role_traffic(const Evaluation& evaluation, PhaseKind phase, Role role, Resource boundary) {
  return traffic_of(evaluation.phases[phase].ledger, listing_of(evaluation, phase), role, boundary).value;
}

Program program_of(const Deployment& deployment) { return lower(deployment.model, plan_for(deployment)); }

Numerics numerics_on(const Machine& machine, std::string_view weights, std::string_view kv) {
  return choose_numerics(
      choose_storage(Model{.hidden = 4096}, parse_weight_scheme(weights), parse_kv_format(kv)), machine);
}

}  // namespace tierline::test
