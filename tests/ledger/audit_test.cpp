#include "tierline/ledger/audit.hpp"

#include "support/support.hpp"
#include "tierline/ledger/declared_file.hpp"

namespace tierline::test {
namespace {

using declared::Audit;
using declared::Contract;
using declared::Decision;

static_assert(!std::is_default_constructible_v<Contract> &&
              !std::is_default_constructible_v<declared::Workload>);

/// Compute takes 6,000 us and main memory 8,000 us.
struct Declared {
  Contract::Terms device{.scope = "s",
                         .compute_flops_per_s = 500'000'000'000,
                         .capacity = {60'000'000'000},
                         .headroom_percent = 20,
                         .bytes_per_s = {{9'000'000'000'000, 2'000'000'000'000, 7, 3}}};
  declared::Workload::Terms needs{.scope = "s",
                                  .phase = "decode",
                                  .flops = 3'000'000'000,
                                  .resident = {48'000'000'000},
                                  .legs = {{"all", declared::Tier::hbm, {16'000'000'000}}}};

  [[nodiscard]] Audit audit(Overlap overlap = Overlap::full) const {
    return declared::audit(Contract(device), declared::Workload(needs), overlap);
  }
};

TEST(Audit, A1TheSlowestResourceDecides) {
  Declared ledger;
  for (const auto& legs :
       {ledger.needs.legs,
        {{"a", declared::Tier::hbm, {10'000'000'000}}, {"b", declared::Tier::hbm, {6'000'000'000}}}}) {
    ledger.needs.legs = legs;
    const Audit result = ledger.audit();
    EXPECT_EQ(result.limiting_tier, declared::Tier::hbm);
    EXPECT_EQ(result.floor_us, 8000);
    EXPECT_EQ(result.tokens_per_second, 125);
    EXPECT_EQ(decision_of(result), Decision::within_bound);
  }
  ledger.device.capacity.value -= 1;
  EXPECT_EQ(decision_of(ledger.audit()), Decision::over_capacity);
  EXPECT_EQ(ledger.audit().floor_us, 8000);
}

TEST(Audit, A2WithoutOverlapTimesAddAndWithItTheLimitMoves) {
  Declared ledger;
  EXPECT_EQ(ledger.audit(Overlap::none).floor_us, 14'000);
  EXPECT_EQ(ledger.audit(Overlap::none).tokens_per_second, 71);
  Declared faster = ledger;
  faster.device.compute_flops_per_s *= 2;
  EXPECT_EQ(faster.audit().floor_us, 8000);
  ledger.needs.legs[0].bytes.value /= 2;
  EXPECT_EQ(ledger.audit().floor_us, 6000);
  EXPECT_EQ(ledger.audit().limiting_tier, std::nullopt);
}

TEST(Audit, ArithmeticIsExactAndRoundsAgainstTheUser) {
  Declared ledger;
  ledger.needs.legs[0].bytes.value += 1;
  EXPECT_EQ(ledger.audit().floor_us, 8001);
  EXPECT_EQ(ledger.audit().tokens_per_second, 124);
  // A double would lose the last byte.
  ledger.device.bytes_per_s[declared::Tier::hbm] = 1'000'000;
  ledger.needs.legs[0].bytes.value = max_count;
  EXPECT_EQ(ledger.audit().floor_us, max_count);
  EXPECT_THAT(REFUSAL(ledger.audit(Overlap::none)), HasSubstr("overflow"));
  ledger.device.bytes_per_s[declared::Tier::hbm] = 999'999;
  EXPECT_THAT(REFUSAL(ledger.audit()), HasSubstr("overflow"));
}

TEST(Audit, ABudgetIsJudgedApartFromCapacity) {
  Declared ledger;
  ledger.needs.latency_budget_us = 8000;
  EXPECT_EQ(decision_of(ledger.audit()), Decision::within_bound);
  ledger.needs.latency_budget_us = 7999;
  EXPECT_EQ(decision_of(ledger.audit()), Decision::over_latency_budget);
  ledger.needs.resident.value += 1;
  EXPECT_EQ(decision_of(ledger.audit()), Decision::over_both);
}

TEST(Audit, AnInvalidRecordCannotBeConstructed) {
  const auto after = [](const std::function<void(Declared&)>& spoil) {
    Declared ledger;
    spoil(ledger);
    return REFUSAL(std::pair(Contract(ledger.device), declared::Workload(ledger.needs)));
  };
  EXPECT_THAT(after([](Declared& l) { l.device.bytes_per_s[declared::Tier::host] = 0; }),
              HasSubstr("tier host"));
  EXPECT_THAT(after([](Declared& l) { l.device.headroom_percent = 100; }), HasSubstr("headroom_percent"));
  EXPECT_THAT(after([](Declared& l) { l.device.scope = "a\nb"; }), HasSubstr("scope"));
  EXPECT_THAT(after([](Declared& l) { l.needs.flops = -1; }), HasSubstr("flops"));
  EXPECT_THAT(after([](Declared& l) { l.needs.contract_id = "abc"; }), HasSubstr("64 hexadecimal"));
  EXPECT_THAT(after([](Declared& l) { l.needs.legs.push_back({"all", declared::Tier::sram, {1}}); }),
              HasSubstr("used twice"));
  EXPECT_THAT(after([](Declared& l) { l.needs.legs.push_back({"b", declared::Tier::hbm, {max_count}}); }),
              HasSubstr("overflow"));
  EXPECT_THAT(after([](Declared& l) { l.needs.flops = l.needs.legs[0].bytes.value = 0; }),
              HasSubstr("no work"));
}

std::string example(const std::string& name) {
  return read_file(std::string(TIERLINE_SOURCE_DIR) + "/examples/" + name);
}

Contract contract_from(const std::string& text) { return declared::read_contract({"c.toml", text}); }

TEST(ContractId, IsTheDocumentedDigestWhateverTheLayout) {
  // From sha256sum, over the canonical form in docs/audit.md.
  const std::string id = "abd3ee2508d61a9971f773318b60b05cbaa0d8a8bcb7cfe19cbdc2539fdaa4ad";
  EXPECT_EQ(contract_from(example("contract.toml")).id(), id);
  EXPECT_EQ(contract_from(R"(headroom_percent=0xA # reordered, and spelt otherwise
      tier = [{bytes_per_s=16000000000000,name='sram'}, {name='hbm',bytes_per_s=1500000000000},
              {name='interconnect',bytes_per_s=200000000000}, {name='host',bytes_per_s=25000000000}]
      capacity_bytes=48000000000
      compute_flops_per_s=400000000000000
      example='made_up_figures'
      scope='demo/chat-13b')")
                .id(),
            id);
}

TEST(ContractId, AnyChangeMakesAPinStale) {
  const declared::Workload pinned = declared::read_workload({"w.toml", example("decode.toml")});
  const auto against = [&](const char* from, const char* to) {
    return REFUSAL(
        declared::audit(contract_from(replaced(example("contract.toml"), from, to)), pinned, Overlap::full));
  };
  EXPECT_EQ(against("made up", "invented"), "accepted");
  for (const char* figure : {"= 400", "= 48", "= 16", "= 1_500", "= 200", "= 25"})
    EXPECT_THAT(against(figure, "= 7"), HasSubstr("stale")) << figure;
  EXPECT_THAT(against("= 10", "= 11"), HasSubstr("stale"));
  EXPECT_THAT(against("chat-13b", "other"), HasSubstr("differs from the contract's"));
}

TEST(LedgerFiles, MistakesAreNamed) {
  const auto contract = [](const char* from, const char* to) {
    return REFUSAL(contract_from(replaced(example("contract.toml"), from, to)));
  };
  EXPECT_THAT(contract("= 10", "= true"), HasSubstr("c.toml:6: headroom_percent: found the boolean true"));
  EXPECT_THAT(contract("48_000_000_000", "48e9"), HasSubstr("capacity_bytes: found the float"));
  EXPECT_THAT(contract("48_000_000_000", "9_223_372_036_854_775_808"), HasSubstr("overflow"));
  EXPECT_THAT(contract("\"sram\"", "\"hbm\""), HasSubstr("\"hbm\" is out of order"));
  EXPECT_THAT(contract("\"hbm\"", "\"sram\""), HasSubstr("\"sram\" is used twice"));
  EXPECT_THAT(contract("\"host\"", "\"disk\""), HasSubstr("\"disk\" is not a tier"));
  EXPECT_THAT(contract("[[tier]]\nname = \"host\"\nbytes_per_s = 25_000_000_000", ""),
              HasSubstr("host is missing"));
  EXPECT_THAT(contract("headroom_percent", "headroom"), HasSubstr("did you mean headroom_percent?"));
  EXPECT_THAT(REFUSAL(contract_from(example("decode.toml"))), HasSubstr("give the contract first"));
  EXPECT_THAT(
      REFUSAL(declared::read_workload({"w.toml", replaced(example("decode.toml"), "\"hbm\"", "\"l2\"")})),
      HasSubstr("w.toml:11: leg.tier: unknown tier \"l2\""));
}

}  // namespace
}  // namespace tierline::test
