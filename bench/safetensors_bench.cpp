// Reading the headers of 400 GB checkpoints. Their data is holes, so they take a few megabytes of disk.
#include <filesystem>
#include <fstream>

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tierline/model/checkpoint.hpp"

namespace tierline {
namespace {

constexpr Count sparse_shards = 100;
constexpr Count sparse_shard_bytes = 4'000'000'000;

/// One layer in each shard, cut into `tensors` equal tensors.
void write_sparse_checkpoint(const std::filesystem::path& folder, Count tensors) {
  const Count size = ceil_div(sparse_shard_bytes / 2, tensors) * 2;
  std::ofstream index(folder / "model.safetensors.index.json");
  index << "{\"weight_map\": {";
  for (Count shard = 0; shard < sparse_shards; ++shard) {
    const std::string file = fmt::format("model-{:05}-of-{:05}.safetensors", shard + 1, sparse_shards);
    std::string header;
    for (Count i = 0; i < tensors; ++i) {
      const std::string name = fmt::format("model.layers.{}.mlp.experts.{}.down_proj.weight", shard, i);
      header += fmt::format(R"({}"{}":{{"dtype":"BF16","shape":[1,{}],"data_offsets":[{},{}]}})",
                            i == 0 ? '{' : ',', name, size / 2, i * size, (i + 1) * size);
      index << fmt::format("{}\n    \"{}\": \"{}\"", shard + i == 0 ? "" : ",", name, file);
    }
    header += '}';
    std::string length;
    for (unsigned byte = 0; byte < 8; ++byte) length += static_cast<char>(header.size() >> (8 * byte));
    std::ofstream(folder / file, std::ios::binary) << length << header;
    std::filesystem::resize_file(folder / file, 8 + header.size() + (tensors * size));
  }
  index << "}}";
}

/// The argument is the number of tensors. The peak is the whole process's, so filter to one benchmark.
void read_safetensors(benchmark::State& state) {
  const auto folder = std::filesystem::temp_directory_path() / fmt::format("tierline-bench-{}", getpid());
  std::filesystem::create_directory(folder);
  write_sparse_checkpoint(folder, state.range(0) / sparse_shards);
  Model model{.groups = group_layers(std::vector<Layer>(sparse_shards))};
  while (state.KeepRunning()) add_safetensors(model, local_folder(folder));
  std::filesystem::remove_all(folder);

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MB"] = static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
  state.counters["GB"] = static_cast<double>(model.stored_sizes.value_or(StoredSizes{}).decoder.value) / 1e9;
}

BENCHMARK(read_safetensors)->Arg(1'000)->Arg(90'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tierline
