#include <numeric>

#include "support/command_line.hpp"
#include "support/support.hpp"
#include "tierline/machine/occupancy.hpp"
#include "tierline/machine/warp_access.hpp"

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>
#endif

namespace tierline::test {
namespace {

Count blocks_on(const char* architecture, Count threads, Count registers, Count shared) {
  return occupancy_of(parse_multiprocessor(architecture), {threads, registers, {shared}}).blocks;
}

TEST(Occupancy, AllocationsAreRoundedAndTheDriverTakesItsShare) {
  for (const auto& [threads, registers, shared, blocks] :
       std::to_array<std::array<Count, 4>>({{1024, 32, 0, 2},
                                            {1024, 33, 0, 1},
                                            {1024, 64, 0, 1},
                                            {1024, 65, 0, 0},
                                            {256, 33, 0, 6},
                                            {256, 255, 0, 1},
                                            {32, 32, 0, 32},
                                            {128, 32, 24'576, 9},
                                            {128, 32, 115'712, 2},
                                            {128, 32, 116'736, 1},
                                            {128, 32, 232'448, 1},
                                            {128, 32, 233'472, 0},
                                            {1025, 16, 0, 0}}))
    EXPECT_EQ(blocks_on("sm_90", threads, registers, shared), blocks)
        << threads << " " << registers << " " << shared;
  // Five warps of 3,072 registers fit each of four partitions: 20, for blocks of seven.
  EXPECT_EQ(blocks_on("8.0", 224, 92, 0), 2);
  EXPECT_EQ(blocks_on("SM_86", 128, 32, 25'600), 3);
}

#if __has_include(<cuda_occupancy.h>)
Count blocks_by_cuda(const Multiprocessor& sm, const BlockNeeds& needs) {
  cudaOccDeviceProp device;
  device.computeMajor = static_cast<int>(sm.version / 10);
  device.computeMinor = static_cast<int>(sm.version % 10);
  device.maxThreadsPerBlock = 1024;
  device.maxThreadsPerMultiprocessor = static_cast<int>(sm.warps * 32);
  device.regsPerBlock = static_cast<int>(sm.block_registers);
  device.regsPerMultiprocessor = static_cast<int>(sm.registers);
  device.warpSize = 32;
  device.numSms = 1;
  device.sharedMemPerBlock = 49'152;
  device.sharedMemPerMultiprocessor = sm.shared_kib * 1024;
  device.reservedSharedMemPerBlock = sm.version >= 80 ? 1024 : 0;
  device.sharedMemPerBlockOptin = device.sharedMemPerMultiprocessor - device.reservedSharedMemPerBlock;
  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = 1024;
  kernel.numRegs = static_cast<int>(needs.registers);
  kernel.numBlockBarriers = static_cast<int>(needs.barriers);
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  kernel.maxDynamicSharedSizeBytes = needs.shared.value;
  cudaOccDeviceState state;
  state.carveoutConfig = static_cast<int>(needs.carveout.value_or(SHAREDMEM_CARVEOUT_DEFAULT));
  cudaOccResult result{};
  const cudaOccError status = cudaOccMaxActiveBlocksPerMultiprocessor(
      &result, &device, &kernel, &state, static_cast<int>(needs.threads), needs.shared.value);
  return status == CUDA_OCC_SUCCESS ? result.activeBlocksPerMultiprocessor : -1;
}

TEST(Occupancy, EqualsCudasCalculatorOnEveryArchitecture) {
  Random random(22);
  for (const Multiprocessor& sm : multiprocessors()) {
    // An older toolkit does not know the latest.
    if (blocks_by_cuda(sm, {}) < 0) continue;
    for (int trial = 0; trial < 3000; ++trial) {
      BlockNeeds needs{std::min<Count>(random.scale(11), 1056),
                       random.between(0, random.coin() ? 64 : 255),
                       {random.scale(18) - 1},
                       random.scale(4) - 1};
      if (random.coin()) needs.carveout = random.between(0, 100);
      ASSERT_EQ(occupancy_of(sm, needs).blocks, blocks_by_cuda(sm, needs))
          << name_of(sm) << " " << needs.threads << " " << needs.registers << " " << needs.shared.value << " "
          << needs.barriers << " " << needs.carveout.value_or(-1);
    }
  }
  EXPECT_EQ(blocks_by_cuda(parse_multiprocessor("sm_80"), {224, 92}), 2);
}
#else
TEST(Occupancy, EqualsCudasCalculatorOnEveryArchitecture) {
  GTEST_SKIP() << "cuda_occupancy.h was not found";
}
#endif

TEST(Occupancy, NamesItsLimiterAndTheNextCliffs) {
  const Json answer = ask_json("kernel occupancy --arch sm_90a --threads 256 --registers 33 --shared 24KiB");
  EXPECT_EQ(answer["limiter"], "registers");
  EXPECT_EQ(answer["occupancy"], 0.75);
  std::vector<std::pair<int, int>> cliffs;
  for (const Json& cliff : answer["cliffs"]) cliffs.emplace_back(cliff["amount"], cliff["blocks_per_sm"]);
  // Six blocks have 38 KiB each, of which the driver takes one.
  EXPECT_THAT(cliffs, ElementsAre(std::pair(32, 8), std::pair(41, 5), std::pair((37 * 1024) + 1, 5)));
  // A quarter of 228 KiB is rounded up to 64, which holds two blocks of 25.
  EXPECT_EQ(ask_json("kernel occupancy --arch 90 --threads 64 --registers 32 --shared 24KiB --carveout 25%")
                ["blocks_per_sm"],
            2);
}

TEST(WarpAccess, TouchesWholeSectorsAndLines) {
  for (const auto& [bytes, stride, offset, sectors, lines] :
       std::to_array<std::array<Count, 5>>({{4, 4, 0, 4, 1},
                                            {4, 4, 4, 5, 2},
                                            {4, 8, 0, 8, 2},
                                            {4, 16, 0, 16, 4},
                                            {4, 32, 0, 32, 8},
                                            {4, 128, 0, 32, 32},
                                            {4, 512, 0, 32, 32},
                                            {2, 2, 0, 2, 1},
                                            {2, 128, 0, 32, 32},
                                            {8, 8, 0, 8, 2},
                                            {16, 16, 0, 16, 4}})) {
    const Coalescing result = coalescing_of(StridedAccess{bytes, stride, offset});
    EXPECT_EQ(result.sectors, sectors);
    EXPECT_EQ(result.lines, lines);
    EXPECT_DOUBLE_EQ(result.useful_share, static_cast<double>(bytes) / static_cast<double>(sectors));
  }
  EXPECT_EQ(coalescing_of(StridedAccess{4, 0}).ideal_sectors, 1);
}

TEST(WarpAccess, FollowsATensorsWalkAndACachesLayout) {
  const auto sectors = [](const std::string& flags) {
    return ask_json("kernel access --bytes 2 " + flags)["sectors"];
  };
  EXPECT_EQ(sectors("--shape 64,4096"), 2);
  EXPECT_EQ(sectors("--shape 64,4096 --order 1,0"), 32);
  EXPECT_EQ(sectors("--shape 4096,64 --strides 1,4096 --order 1,0"), 2);
  EXPECT_EQ(sectors("--shape 64,8 --strides 1024,1"), 4);
  // A row of 128 elements is 256 bytes together in either of the usual layouts.
  for (const std::string layout : {"nhd", "hnd"}) EXPECT_EQ(sectors("--vector 8 --kv-layout " + layout), 16);
  EXPECT_EQ(sectors("--kv-layout hdn"), 32);
  EXPECT_EQ(sectors("--kv-layout hdn --walk tokens"), 2);
}

TEST(WarpAccess, BanksConflictByTheCommonDivisorOfTheStride) {
  for (Count words = 1; words <= 96; ++words) {
    const BankConflicts conflicts = bank_conflicts_of({4, 4 * words});
    EXPECT_EQ(conflicts.ways, std::gcd(words, 32));
    EXPECT_EQ(conflicts.padding, words % 2 == 0 ? std::optional(4) : std::nullopt);
    EXPECT_EQ(conflicts.swizzle.has_value(), words % 2 == 0);
  }
  EXPECT_EQ(bank_conflicts_of({4, 0}).ways, 1);
  EXPECT_EQ(bank_conflicts_of({2, 2}).ways, 1);
  EXPECT_EQ(bank_conflicts_of({16, 16}).wavefronts, 4);
  const Json rows = ask_json("kernel banks --bytes 16 --stride 128");
  EXPECT_EQ(rows["ways"], 8);
  EXPECT_EQ(rows["padding_bytes"], 16);
  EXPECT_EQ(rows["swizzle"], "column ^ (row % 8)");
}

TEST(Tiles, AreJudgedByTheLedgerAndMustFit) {
  const std::string gemm = "kernel tile --device h100-sxm --n 4096 --k 4096 --m ";
  const Json square = ask_json(gemm + "4096 --tile 128 --stages 3")["tiles"][0];
  // Each operand is loaded once for each of 32 tiles across the other, and the result is written once.
  EXPECT_EQ(square["l2_bytes"], 2.0 * 4096 * 4096 * (32 + 32 + 1));
  EXPECT_EQ(square["shared_bytes"], 3 * (128 + 128) * 64);
  EXPECT_EQ(square["edge_waste"], 0);
  EXPECT_EQ(ask_json(gemm + "8 --tile 128")["tiles"][0]["edge_waste"], 1 - (8.0 / 128));
  EXPECT_EQ(ask_json(gemm + "129 --tile 128")["tiles"][0]["edge_waste"], 1 - (129.0 / 256));
  EXPECT_EQ(ask_json(gemm + "4096")["tile"], "128x256");
  EXPECT_THAT(ask_json(gemm + "8")["tile"].get<std::string>(), testing::StartsWith("16x"));
  EXPECT_EQ(ask_json(gemm + "4096 --tile 256")["fits"], false);
  const Json attention = ask_json("kernel tile --device rtx-4090 --queries 4k --head-dim 256");
  for (const Json& tile : attention["tiles"]) EXPECT_LE(tile["shared_bytes"], 99 * 1024);
}

TEST(Calculators, SayWhatIsWrongWithTheQuestion) {
  for (const auto& [line, words] :
       {std::pair("occupancy --threads 32 --registers 32", "add --arch"),
        std::pair("occupancy --arch gfx942 --threads 32 --registers 32", "use one of sm_35"),
        std::pair("access --bytes 3", "use 1, 2, 4"),
        std::pair("access --bytes 2 --shape 8,8 --strides 1", "a stride for each axis"),
        std::pair("access --bytes 2 --shape 8,8 --order 0,0", "each axis once"),
        std::pair("access --bytes 2 --kv-layout hdn --vector 8", "a stride of 1"),
        std::pair("banks --bytes 8 --stride 4", "multiples of --bytes"),
        std::pair("tile --device mi300x --m 1 --n 1 --k 1", "NVIDIA"),
        std::pair("tile --device h100-sxm --m 1 --n 1", "--k is missing")}) {
    const Reply reply = ask(std::string("kernel ") + line);
    EXPECT_EQ(reply.code, 2) << line;
    EXPECT_THAT(reply.err, HasSubstr(words));
  }
}

}  // namespace
}  // namespace tierline::test
