// The search for a layout, with everything left open.
#include <benchmark/benchmark.h>

#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"
#include "tierline/train/layout_search.hpp"

namespace tierline {
namespace {

void search_1024_devices(benchmark::State& state, const char* model, Count batch) {
  const Training training{.model = load_preset(model),
                          .machine = load_device("h100-sxm"),
                          .engine = find_profile("megatron", Purpose::training),
                          .sequence = 8192,
                          .global_batch = batch};
  while (state.KeepRunning())
    state.counters["layouts"] = static_cast<double>(search_layouts(training, {}, 1024).tried);
}

// Time on the clock, and that of all cores together.
BENCHMARK_CAPTURE(search_1024_devices, dense, "llama-3.1-405b", 2048)
    ->MeasureProcessCPUTime()
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(search_1024_devices, experts, "deepseek-v3", 15360)
    ->MeasureProcessCPUTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tierline
