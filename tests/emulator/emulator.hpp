#pragma once

#include <functional>
#include <string>

namespace tierline::test {

/// What the emulated CUDA runtime shows. By default, there is no driver.
struct EmulatedGpus {
  int driver_version = 0;
  int count = 0;
  std::string name = "Emulated GPU";
  int major = 10;
  int sms = 1;
  std::size_t free_memory = std::size_t{8} << 20U;
  bool has_blas = true;
  bool runs_backwards = false;  ///< the order of threads and blocks, which a missing barrier depends on
  bool skips_last_block = false;
  bool garbles_products = false;
};

/// Installs some GPUs for as long as it lives.
class Emulation {
 public:
  explicit Emulation(const EmulatedGpus& gpus = {.driver_version = 13000, .count = 1});
  Emulation(const Emulation&) = delete;
  Emulation& operator=(const Emulation&) = delete;
  ~Emulation();
};

EmulatedGpus& emulated_gpus();

/// Runs `thread` for each thread of each block.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& thread);

}  // namespace tierline::test
