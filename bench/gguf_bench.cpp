// Reads a GGUF set of over 400 GB, in nine sparse files, with a tokenizer of 150,000 tokens.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include "support/gguf_file.hpp"
#include "tierline/model/gguf.hpp"

namespace tierline {
namespace {

/// Returns the name of the last part.
std::string write_large_gguf(const std::filesystem::path& folder) {
  using namespace test::gguf;
  const Shape shape{.layers = 94,
                    .hidden = 4096,
                    .heads = 64,
                    .kv_heads = 4,
                    .head_dim = 128,
                    .width = 1536,
                    .vocabulary = 151'936};
  File file = dense_file("qwen3moe", shape, q8_0);
  add_experts(file, "qwen3moe", shape, 224, q8_0);
  add_tokenizer(file, shape.vocabulary);
  const auto parts = split_file(file, "large", 9);
  for (const auto& [name, part] : parts) write_sparse(folder / name, part);
  return parts.rbegin()->first;
}

void read_split_gguf(benchmark::State& state) {
  const auto path = std::filesystem::temp_directory_path() / ("tierline-gguf-" + std::to_string(getpid()));
  std::filesystem::create_directory(path);
  const std::string file = write_large_gguf(path);
  const Folder folder = local_folder(path);
  while (state.KeepRunning()) benchmark::DoNotOptimize(read_gguf(folder, file));

  // Once more, to count what a server would be asked for.
  double requests = 0;
  double bytes = 0;
  Folder counting = folder;
  counting.open = [&](const std::string& name) {
    auto source = folder.open(name);
    if (!source) return source;
    source->read = [&, read = source->read](Count offset, Count length) {
      std::string chunk = read(offset, length);
      ++requests;
      bytes += static_cast<double>(chunk.size());
      return chunk;
    };
    return source;
  };
  const StoredSizes sizes = read_gguf(counting, file).stored_sizes.value_or(StoredSizes{});
  state.counters["weights_GB"] = static_cast<double>(sizes.decoder.value) / 1e9;
  state.counters["requests"] = requests;
  state.counters["read_MB"] = bytes / 1e6;
  std::filesystem::remove_all(path);
}

BENCHMARK(read_split_gguf)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tierline
