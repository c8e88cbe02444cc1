// libFuzzer's way in: see scripts/fuzz.
#include <algorithm>
#include <cstddef>
#include <stdexcept>

#include "fuzz/targets.hpp"
#include "tierline/io/environment.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace tierline::test;
  static const auto target =
      std::ranges::find(fuzz_targets(), tierline::environment({"TIERLINE_FUZZ_TARGET"}), &FuzzTarget::name);
  if (target == fuzz_targets().end()) throw std::invalid_argument("TIERLINE_FUZZ_TARGET names no target");
  target->run({bytes, size});
  return 0;
}
