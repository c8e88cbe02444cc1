// Roofline cases worked by hand, on an H100 SXM: 989.4 TFLOP/s and 3.35 TB/s. A-numbers name the cases.
#include "support/deployments.hpp"
#include "tierline/lower/single_operator.hpp"

namespace tierline::test {
namespace {

using enum Resource;

const Machine& h100() { return device("h100-sxm"); }

Phase priced(const SingleOperator& op, const Machine& machine = h100()) {
  return price_phase(op.program, op.step, machine, Overlap::full);
}

Phase gemm(Count m, Count n, Count k, const Schedule& schedule = {}, const char* weights = "bf16") {
  return priced(lower_gemm({m, n, k}, numerics_on(h100(), weights), schedule));
}

Phase attention(const AttentionShape& shape, AttentionKernel kernel = AttentionKernel::flash,
                const char* kv = "bf16") {
  return priced(lower_attention(shape, numerics_on(h100(), "bf16", kv), kernel, {.block = {64, 64}}));
}

double microseconds(Seconds time) { return time.value * 1e6; }
double intensity(const Phase& phase) { return (phase.totals.matrix / phase.totals.compulsory[memory]).value; }

Traffic scheduled_at(const Phase& phase, Resource boundary, Direction direction) {
  Traffic total;
  for (const TrafficRow& row : phase.ledger.traffic) {
    if (row.boundary == boundary && row.direction == direction) total += row.scheduled;
  }
  return total;
}

TEST(Roofline, A4AttainableRate) {
  Totals totals{.matrix = {10e9}};
  totals.matrix_by_precision[Precision::bf16] = totals.matrix;
  totals.compulsory[memory] = {1e9};
  const Floor floor = floor_of(totals, h100(), Overlap::full);
  EXPECT_EQ(limit_of(floor), memory);
  EXPECT_DOUBLE_EQ((totals.matrix / floor.time).value, 33.5e12);
  EXPECT_NEAR(reachable_share_of_peak(floor), 0.03386, 0.000005);
}

TEST(Roofline, A21OneGigabyteOverALink) {
  const auto milliseconds = [](const char* id, Resource resource) {
    Totals totals{.peers = {.on_link = 2}};
    totals.compulsory[resource] = totals.written[resource] = {1e9};
    const double one_way = floor_of(totals, device(id), Overlap::full).time.value * 1e3;
    totals.compulsory[resource] = {2e9};  // as much again the other way takes no longer
    EXPECT_EQ(floor_of(totals, device(id), Overlap::full).time.value * 1e3, one_way);
    return one_way;
  };
  EXPECT_DOUBLE_EQ(milliseconds("a100-sxm-80", host_link), 31.25);
  EXPECT_DOUBLE_EQ(milliseconds("h100-sxm", host_link), 15.625);
  EXPECT_NEAR(milliseconds("h100-sxm", link), 2.222, 0.0005);
}

TEST(Operators, A6VectorAdd) {
  const Phase add = priced(lower_elementwise({1, 1 << 25}, {.inputs = 2}));
  EXPECT_EQ(add.totals.compulsory[memory].value, 201'326'592);
  EXPECT_DOUBLE_EQ((add.totals.vector / add.totals.compulsory[memory]).value, 1.0 / 6);
  EXPECT_NEAR(microseconds(add.floor.time), 60.097, 0.0005);
}

TEST(Operators, A7SquareGemm) {
  const Phase large = gemm(4096, 4096, 4096);
  EXPECT_EQ(large.totals.matrix.value, 137'438'953'472);
  EXPECT_EQ(large.totals.compulsory[memory].value, 100'663'296);
  EXPECT_NEAR(microseconds(large.floor.time), 138.911, 0.0005);
  EXPECT_NEAR(microseconds(large.floor.by_resource[memory]), 30.049, 0.0005);
  const Phase small = gemm(256, 256, 256);
  EXPECT_EQ(small.totals.compulsory[memory].value, 393'216);
  EXPECT_NEAR(intensity(small), 85.33, 0.005);
  EXPECT_NEAR(microseconds(small.floor.time), 0.117, 0.0005);
  EXPECT_EQ(limit_of(gemm(886, 886, 886).floor), memory);
  EXPECT_EQ(limit_of(gemm(887, 887, 887).floor), compute);
}

TEST(Operators, A8MatrixVectorProduct) {
  const Phase gemv = gemm(1, 4096, 4096);
  EXPECT_EQ(gemv.totals.matrix.value, 33'554'432);
  EXPECT_EQ(gemv.totals.compulsory[memory].value, 33'570'816);
  EXPECT_NEAR(intensity(gemv), 0.99951, 0.000005);
  EXPECT_NEAR(microseconds(gemv.floor.time), 10.021, 0.0005);
  EXPECT_NEAR(reachable_share_of_peak(gemv.floor), 0.00338, 0.000005);
  EXPECT_EQ(gemv.totals.scheduled_matrix.value, 16.0 * 33'554'432);  // one row of a 16-row instruction
}

TEST(Operators, A9LinearLayerCrossesTheRidge) {
  struct Case {
    Count batch;
    double bytes;
    double floor_us;
    Resource limit;
  };
  for (const Case& known : {Case{8, 33'685'504, 10.055, memory}, Case{256, 37'748'736, 11.268, memory},
                            Case{345, 39'206'912, 11.704, memory}, Case{346, 39'223'296, 11.734, compute},
                            Case{512, 41'943'040, 17.364, compute}}) {
    const Phase layer = gemm(known.batch, 4096, 4096);
    EXPECT_EQ(layer.totals.compulsory[memory].value, known.bytes);
    EXPECT_NEAR(microseconds(layer.floor.time), known.floor_us, 0.0005);
    EXPECT_EQ(limit_of(layer.floor), known.limit);
  }
}

TEST(Operators, A10TilesDivideOperandReads) {
  const auto elements = [](const Schedule& schedule, Resource boundary, Direction direction) {
    return scheduled_at(gemm(2048, 2048, 1024, schedule), boundary, direction).value / 2;
  };
  EXPECT_EQ(elements({.block = {1, 1}}, l2, Direction::read), 8'589'934'592);
  EXPECT_EQ(elements({.block = {32, 32}}, l2, Direction::read), 268'435'456);
  EXPECT_EQ(elements({.block = {32, 32}}, memory, Direction::read), 4'194'304);
  EXPECT_EQ(elements({}, l2, Direction::write), 4'194'304);
  EXPECT_EQ(elements({.splits = 1024}, l2, Direction::write), 1024.0 * 4'194'304);
  for (const auto& [weights, expected] : {std::pair{"fp32", 32}, std::pair{"bf16", 64}}) {
    const Phase tiled = gemm(2048, 2048, 1024, {.block = {128, 128}}, weights);
    EXPECT_EQ((tiled.totals.matrix / scheduled_at(tiled, l2, Direction::read)).value, expected);
  }
}

TEST(Operators, OperandsLargerThanL2AreReadAgainFromMemory) {
  // Each is 128 MiB, so one is held in three panels and the other read three times.
  const Phase large = gemm(8192, 8192, 8192);
  EXPECT_EQ(large.totals.compulsory[memory].value, 3.0 * 134'217'728);
  EXPECT_EQ(large.totals.scheduled[memory].value, 5.0 * 134'217'728);
}

TEST(Operators, AFormatThatTheDeviceLacksIsConverted) {
  const Machine& a100 = device("a100-sxm-80");
  const Phase widened = priced(lower_gemm({4096, 4096, 4096}, numerics_on(a100, "fp8")), a100);
  EXPECT_EQ(widened.totals.compulsory[memory].value, (5.0 * 16'777'216) + 4);
  EXPECT_EQ(widened.totals.vector.value, 16'777'216);
  EXPECT_DOUBLE_EQ(widened.floor.time.value, 137'438'953'472 / 312e12);
}

TEST(Operators, A16DecodeAttentionIntensityIsTheGroupSize) {
  const auto per_cache_byte = [](Count batch, Count context, Count heads, Count kv_heads,
                                 const char* kv = "bf16") {
    const SingleOperator op = lower_attention({batch, 1, context, heads, kv_heads, 128},
                                              numerics_on(h100(), "bf16", kv), AttentionKernel::flash);
    const Phase phase = priced(op);
    return (phase.totals.matrix / traffic_of(phase.ledger, op.program, Role::kv_cache, memory)).value;
  };
  EXPECT_EQ(per_cache_byte(1, 1000, 32, 32), 1);
  EXPECT_EQ(per_cache_byte(1, 1000, 32, 8), 4);
  EXPECT_EQ(per_cache_byte(64, 77'777, 64, 8), 8);
  EXPECT_EQ(per_cache_byte(3, 500, 64, 8, "fp8"), 16);
}

TEST(Operators, A17PrefillAttention) {
  const AttentionShape head{.queries = 4096, .context = 4096, .head_dim = 128, .mask = Mask::none};
  const Phase flash = attention(head);
  const Phase naive = attention(head, AttentionKernel::naive);
  EXPECT_EQ(flash.totals.matrix.value, 8'589'934'592);
  EXPECT_EQ(naive.totals.matrix.value, 8'589'934'592);
  EXPECT_EQ(naive.totals.scheduled[memory].value, 138'412'032);
  EXPECT_EQ(flash.totals.scheduled[l2].value, 136'314'880);
  EXPECT_EQ(flash.totals.scheduled[memory].value, 4'194'304);
  EXPECT_EQ(intensity(flash), 2048);
}

TEST(Operators, ScoresAreCompulsoryOnlyBeyondWhatL2Holds) {
  const auto compulsory = [](Count heads) {
    const AttentionShape shape{1, 4096, 4096, heads, heads, 128};
    return attention(shape, AttentionKernel::naive).totals.compulsory[memory].value;
  };
  EXPECT_EQ(compulsory(1), 4'194'304);                                      // 32 MiB of scores
  EXPECT_EQ(compulsory(2), 8'388'608 + (4.0 * (67'108'864 - 52'428'800)));  // 64 MiB, written and read twice
}

TEST(Operators, ACausalMaskLeavesATriangleThatNaiveAttentionIgnores) {
  const AttentionShape shape{.queries = 128, .context = 128, .head_dim = 64};
  EXPECT_EQ(attention(shape).totals.matrix.value, 256 * 8256);
  EXPECT_EQ(attention(shape).totals.scheduled_matrix.value, 256 * 3 * 4096);  // three of four tiles
  EXPECT_EQ(attention(shape, AttentionKernel::naive).totals.scheduled_matrix.value, 256 * 4 * 4096);
}

TEST(Operators, A26Fusion) {
  const MatrixShape tensor{16'384, 4096};
  const Phase unfused = priced(lower_elementwise(tensor, {1, 4, Fusion::none}));
  const Phase fused = priced(lower_elementwise(tensor, {1, 4, Fusion::full}));
  EXPECT_EQ(unfused.totals.scheduled[memory].value, 1'073'741'824);
  EXPECT_NEAR(microseconds(unfused.totals.scheduled[memory] / *bandwidth(h100(), memory)), 320.52, 0.005);
  // L2 could keep 50 MiB of each of the three intermediates, so the floor is under the scheduled time.
  EXPECT_EQ(unfused.totals.compulsory[memory].value, 1'073'741'824 - (6.0 * 52'428'800));
  EXPECT_EQ(fused.totals.scheduled[memory].value, 268'435'456);
  EXPECT_NEAR(microseconds(fused.floor.time), 80.13, 0.005);
}

TEST(Operators, NormSoftmaxAndTransposeMoveTheirTensorTwice) {
  const MatrixShape shape{4096, 4096, formats::fp32};
  EXPECT_EQ(priced(lower_norm(shape)).totals.compulsory[memory].value, 134'217'728 + 16'384);
  EXPECT_EQ(priced(lower_softmax(shape)).totals.compulsory[memory].value, 134'217'728);
  EXPECT_NEAR(microseconds(priced(lower_transpose(shape)).floor.time), 40.065, 0.0005);
  EXPECT_EQ(priced(lower_transpose(shape)).totals.scheduled[l2].value, 134'217'728);
  // Untiled, each 4-byte store takes a 32-byte sector.
  EXPECT_EQ(priced(lower_transpose(shape, {.block = {1, 1}})).totals.scheduled[l2].value, 9.0 * 67'108'864);
}

}  // namespace
}  // namespace tierline::test
