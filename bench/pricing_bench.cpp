// The stages of the pipeline on Llama-3.1-405B over eight H100s.
#include <benchmark/benchmark.h>

#include "tierline/lower/lower.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"
#include "tierline/study/explain.hpp"
#include "tierline/study/fit.hpp"

namespace tierline {
namespace {

Deployment large_deployment(const char* preset = "llama-3.1-405b") {
  return {.model = load_preset(preset),
          .machine = load_device("h100-sxm"),
          .workload = {.batch = 32, .input = 4096, .output = 512},
          .weights = parse_weight_scheme("fp8"),
          .parallel = {.tensor = 8}};
}

void lower_model(benchmark::State& state) {
  const Deployment deployment = large_deployment();
  const Plan plan = plan_for(deployment);
  while (state.KeepRunning()) benchmark::DoNotOptimize(lower(deployment.model, plan));
}

/// The ledger, its totals and its floor.
void price_step(benchmark::State& state, const Step& step, const char* preset = "llama-3.1-405b") {
  const Deployment deployment = large_deployment(preset);
  const Program program = lower(deployment.model, plan_for(deployment));
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(price_phase(program, step, deployment.machine, Overlap::full));
  }
}

/// With advice and turning points, but without starting a process or reading the catalogue.
void explain_deployment(benchmark::State& state) {
  const Deployment deployment = large_deployment();
  benchmark::DoNotOptimize(catalogue().size());
  while (state.KeepRunning()) benchmark::DoNotOptimize(explain(deployment));
}

/// Every goal, with the engine's reserves and without, as `tierline fit` asks them.
void fit_deployment(benchmark::State& state, const char* preset, const char* device, const char* engine,
                    const char* weights) {
  const Deployment deployment{.model = load_preset(preset),
                              .machine = load_device(device),
                              .workload = {.batch = 32, .input = 4096, .output = 512},
                              .weights = parse_weight_scheme(weights),
                              .engine = find_profile(engine)};
  while (state.KeepRunning()) benchmark::DoNotOptimize(fit_all(deployment, goals_for(deployment)));
}

BENCHMARK(lower_model)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(price_step, decode, decode_step(32, 4096))->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(price_step, prefill, prefill_step(32, 4096))->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(price_step, mixed, Step{{{31, 1, 4096}, {1, 2048, 1024, 0}}})
    ->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(price_step, deepseek_decode, decode_step(32, 4096), "deepseek-v3")
    ->Unit(benchmark::kMicrosecond);
BENCHMARK(explain_deployment)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(fit_deployment, llama_405b, "llama-3.1-405b", "h100-sxm", "vllm", "bf16")
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(fit_deployment, kimi_on_small_cards, "kimi-k2", "l4", "sglang", "fp8")
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(fit_deployment, llama_cpp, "qwen3-235b-a22b", "rtx-5090", "llama.cpp", "q4_k_m")
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tierline
