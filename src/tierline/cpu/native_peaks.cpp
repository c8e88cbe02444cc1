#include "tierline/cpu/probe_kernels.hpp"

#ifdef __x86_64__

#include <array>
#include <cstring>
#include <numeric>

#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

// Intrinsics are the point of this file. Vector types lose their attributes in a std::array, and assembly
// takes no parentheses.
// NOLINTBEGIN(portability-simd-intrinsics, modernize-avoid-c-arrays, bugprone-macro-parentheses)
namespace tierline::cpu {
namespace {

constexpr int dot_chains = 12;
constexpr int dot_rounds = 32768;
constexpr std::uint16_t int8_ones = 0x0101;
constexpr std::uint16_t bf16_one = 0x3F80;

/// Defines a kernel that runs `instructions` on each sum, round after round: %0 is the sum, %1 is spare, %2
/// holds ones and %3 holds 16-bit ones. GCC wraps these instructions' intrinsics in moves that halve their
/// rate, and a template can take neither assembly nor an instruction set.
#define TIERLINE_DOT_KERNEL(name, instruction_set, Vector, Lane, ones_16, instructions) \
  [[gnu::target(instruction_set)]] double name() {                                      \
    constexpr long long each_16 = 0x0001000100010001;                                   \
    Vector sums[dot_chains]{};                                                          \
    Vector spare;                                                                       \
    for (int round = 0; round < dot_rounds; ++round) {                                  \
      _Pragma("GCC unroll 12") for (auto& sum : sums) {                                 \
        asm volatile(instructions                                                       \
                     : "+v"(sum), "=&v"(spare)                                          \
                     : "v"(Vector{} + (each_16 * (ones_16))), "v"(Vector{} + each_16)); \
      }                                                                                 \
    }                                                                                   \
    Lane lanes[dot_chains * sizeof(Vector) / sizeof(Lane)];                             \
    std::memcpy(lanes, sums, sizeof(sums));                                             \
    return std::reduce(std::begin(lanes), std::end(lanes), 0.0);                        \
  }
#define TIERLINE_WIDENING_DOT "vpmaddubsw %2, %2, %1; vpmaddwd %3, %1, %1; vpaddd %1, %0, %0"

TIERLINE_DOT_KERNEL(int8_avx2, "avx2", __m256i, std::int32_t, int8_ones, TIERLINE_WIDENING_DOT)
TIERLINE_DOT_KERNEL(int8_avx512, "avx512bw", __m512i, std::int32_t, int8_ones, TIERLINE_WIDENING_DOT)
TIERLINE_DOT_KERNEL(int8_avx_vnni, "avx2,avxvnni", __m256i, std::int32_t, int8_ones,
                    "%{vex%} vpdpbusd %2, %2, %0")
TIERLINE_DOT_KERNEL(int8_avx512_vnni, "avx512f,avx512vnni", __m512i, std::int32_t, int8_ones,
                    "vpdpbusd %2, %2, %0")
TIERLINE_DOT_KERNEL(bf16_avx512, "avx512f,avx512bf16", __m512i, float, bf16_one, "vdpbf16ps %2, %2, %0")

#undef TIERLINE_WIDENING_DOT
#undef TIERLINE_DOT_KERNEL

/// Tiles 0 to 3 hold sums and 4 and 5 operands, each of 16 rows of 64 bytes.
struct alignas(64) TileLayout {
  std::uint8_t palette = 1;
  std::uint8_t reserved[15]{};
  std::uint16_t row_bytes[16]{64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16]{16, 16, 16, 16, 16, 16};
};
constexpr TileLayout tile_layout;
constexpr int tile_sums = 4 * 16 * 16;
constexpr int tile_rounds = 8192;

template <class Element, class Sum, Element One>
[[gnu::target("amx-tile,amx-int8,amx-bf16")]] double multiply_tiles() {
  std::array<Element, 1024 / sizeof(Element)> ones{};
  ones.fill(One);
  std::array<Sum, tile_sums> sums{};
  asm volatile("" : : "r"(ones.data()) : "memory");  // GCC's tile loads do not say that they read memory
  _tile_loadconfig(&tile_layout);                    // which also clears the tiles
  _tile_loadd(4, ones.data(), 64);
  _tile_loadd(5, ones.data(), 64);
  for (int round = 0; round < tile_rounds; ++round) {
    if constexpr (sizeof(Element) == 1) {
      _tile_dpbssd(0, 4, 5);
      _tile_dpbssd(1, 4, 5);
      _tile_dpbssd(2, 4, 5);
      _tile_dpbssd(3, 4, 5);
    } else {
      _tile_dpbf16ps(0, 4, 5);
      _tile_dpbf16ps(1, 4, 5);
      _tile_dpbf16ps(2, 4, 5);
      _tile_dpbf16ps(3, 4, 5);
    }
  }
  _tile_stored(0, sums.data(), 64);
  _tile_stored(1, &sums[256], 64);
  _tile_stored(2, &sums[512], 64);
  _tile_stored(3, &sums[768], 64);
  _tile_release();
  return std::reduce(sums.begin(), sums.end(), 0.0);
}

/// Linux hands out the tile registers only to a process that asks.
bool may_use_tiles() {
  constexpr long request_permission = 0x1023;
  constexpr long tile_data = 18;
  return __builtin_cpu_supports("amx-int8") && __builtin_cpu_supports("amx-bf16") &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

}  // namespace

std::vector<PeakKernel> native_peak_kernels() {
  using enum Precision;
  constexpr double dots = dot_chains * dot_rounds;
  constexpr double tile_dots = tile_sums * tile_rounds;
  std::vector<PeakKernel> kernels;
  if (__builtin_cpu_supports("avx2")) kernels.push_back({int8, "AVX2", int8_avx2, 32 * dots});
  if (__builtin_cpu_supports("avx512bw")) kernels.push_back({int8, "AVX-512", int8_avx512, 64 * dots});
  if (__builtin_cpu_supports("avxvnni")) kernels.push_back({int8, "AVX-VNNI", int8_avx_vnni, 32 * dots});
  if (__builtin_cpu_supports("avx512vnni"))
    kernels.push_back({int8, "AVX-512 VNNI", int8_avx512_vnni, 64 * dots});
  if (__builtin_cpu_supports("avx512bf16")) kernels.push_back({bf16, "AVX-512 BF16", bf16_avx512, 32 * dots});
  if (may_use_tiles()) {
    kernels.push_back({int8, "AMX", multiply_tiles<std::int8_t, std::int32_t, 1>, 64 * tile_dots});
    kernels.push_back({bf16, "AMX", multiply_tiles<std::uint16_t, float, bf16_one>, 32 * tile_dots});
  }
  return kernels;
}

}  // namespace tierline::cpu
// NOLINTEND(portability-simd-intrinsics, modernize-avoid-c-arrays, bugprone-macro-parentheses)

#else

std::vector<tierline::cpu::PeakKernel> tierline::cpu::native_peak_kernels() { return {}; }

#endif
