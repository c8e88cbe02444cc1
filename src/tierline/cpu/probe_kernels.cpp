// Highway includes this file again for each instruction set.
#include "tierline/cpu/probe_kernels.hpp"

#include <array>
#include <numeric>

#include <fmt/core.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tierline/cpu/probe_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tierline::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> floats;
constexpr hn::RebindToUnsigned<decltype(floats)> words;
constexpr std::size_t lanes = hn::MaxLanes(floats);
constexpr std::size_t unroll = 8;

/// Tells the compiler that memory may have changed, so that it makes every pass.
HWY_INLINE void start_pass() { asm volatile("" ::: "memory"); }

/// Reads `Streams` parts of the window side by side: one stream keeps too few misses in flight to fill a
/// memory bus. One logic instruction takes two loads, so that the loads are the limit even in L1.
template <std::size_t Streams, bool Prefetches>
std::uint32_t read_window(std::span<float> window, Count passes, float /*seed*/) {
  constexpr std::size_t prefetch_distance = 256;
  constexpr std::size_t line = 16;
  // The prefetcher follows each instruction's own stride, and in L2 keeps up best with a short one.
  constexpr std::size_t loads = Streams == 1 ? 4 : unroll;
  const std::size_t part = window.size() / Streams;
  auto total = hn::Zero(words);
  for (Count pass = 0; pass < passes; ++pass) {
    start_pass();
    std::array folds{hn::Zero(words), hn::Zero(words), hn::Zero(words), hn::Zero(words)};
    for (const float* at = window.data(); at != window.data() + part; at += loads / Streams * lanes) {
      HWY_UNROLL(4)
      for (std::size_t i = 0; i < loads; i += 2) {
        const float* one = at + (i % Streams * part) + (i / Streams * lanes);
        const float* other = at + ((i + 1) % Streams * part) + ((i + 1) / Streams * lanes);
        if (Prefetches && i / Streams * lanes % line == 0) {
          __builtin_prefetch(one + prefetch_distance, 0, 2);
          __builtin_prefetch(other + prefetch_distance, 0, 2);
        }
        folds[i / 2] = hn::Xor3(folds[i / 2], hn::BitCast(words, hn::Load(floats, one)),
                                hn::BitCast(words, hn::Load(floats, other)));
      }
    }
    total = hn::Add(total, hn::Xor(hn::Xor3(folds[0], folds[1], folds[2]), folds[3]));
  }
  std::array<std::uint32_t, lanes> totals{};
  hn::StoreU(total, words, totals.data());
  return std::reduce(totals.begin(), totals.end());
}

template <Stream Kind, bool BypassesCache>
std::uint32_t store_window(std::span<float> window, Count passes, float seed) {
  const std::size_t length = window.size() / arrays_in(Kind);
  const auto constant = Kind == Stream::write ? hn::Iota(floats, seed) : hn::Set(floats, triad_scale);
  for (Count pass = 0; pass < passes; ++pass) {
    start_pass();
    for (float* at = window.data(); at != window.data() + length; at += unroll * lanes) {
      HWY_UNROLL(8)
      for (std::size_t i = 0; i < unroll * lanes; i += lanes) {
        auto value = constant;
        if constexpr (Kind != Stream::write) value = hn::Load(floats, at + i);
        if constexpr (Kind == Stream::triad)
          value = hn::MulAdd(constant, hn::Load(floats, at + length + i), value);
        float* const to = at + ((arrays_in(Kind) - 1) * length) + i;
        BypassesCache ? hn::Stream(value, floats, to) : hn::Store(value, floats, to);
      }
    }
  }
  if (BypassesCache) hwy::FlushStream();
  return 0;
}

/// Enough sums to cover the latency of every multiply-add unit, and few enough to stay in registers.
constexpr std::size_t chains = HWY_ARCH_X86 ? 12 : 24;
constexpr std::size_t rounds = 16384;

double multiply_add() {
  const volatile float unknown_one = 1;
  const auto one = hn::Set(floats, unknown_one);
  std::array<hn::Vec<decltype(floats)>, chains> sums;
  // Sums that start apart cannot be merged. These starts add up to nothing.
  for (std::size_t i = 0; i < chains; ++i)
    sums[i] = hn::Set(floats, static_cast<float>(2 * i) - (chains - 1));
  HWY_UNROLL(2)
  for (std::size_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(24)
    for (std::size_t i = 0; i < chains; ++i) sums[i] = hn::MulAdd(sums[i], one, one);
  }
  auto total = hn::Zero(floats);
  for (const auto& sum : sums) total = hn::Add(total, sum);
  return hn::GetLane(hn::SumOfLanes(floats, total));
}

void list_kernels(ProbeKernels* kernels) {
  using enum Stream;
  *kernels = {.instruction_set = HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET),
              .lanes = lanes,
              .streams = {{read, "4 streams", read_window<4, false>},
                          {read, "1 stream", read_window<1, false>},
                          {read, "8 streams", read_window<8, false>},
                          {read, "4 streams, prefetched", read_window<4, true>},
                          {write, "ordinary stores", store_window<write, false>},
                          {copy, "ordinary stores", store_window<copy, false>},
                          {triad, "ordinary stores", store_window<triad, false>}},
              .peaks = {{Precision::fp32, "multiply-add", multiply_add, rounds * chains * lanes}}};
  if (HWY_TARGET > HWY_SSSE3) return;  // elsewhere, Highway's streaming stores are ordinary ones
  kernels->streams.insert(kernels->streams.end(),
                          {{write, "streaming stores", store_window<write, true>, true},
                           {copy, "streaming stores", store_window<copy, true>, true},
                           {triad, "streaming stores", store_window<triad, true>, true}});
}

}  // namespace
}  // namespace tierline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tierline::cpu {

HWY_EXPORT(list_kernels);

ProbeKernels probe_kernels() {
  ProbeKernels kernels;
  HWY_DYNAMIC_DISPATCH(list_kernels)(&kernels);
  for (const PeakKernel& kernel : native_peak_kernels()) kernels.peaks.push_back(kernel);
  return kernels;
}

std::string highway_version() { return fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH); }

}  // namespace tierline::cpu
#endif
