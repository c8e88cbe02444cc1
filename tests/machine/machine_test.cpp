#include "support/deployments.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/machine/figures.hpp"
#include "tierline/machine/topology.hpp"

namespace tierline::test {
namespace {

TEST(Catalogue, EveryFigureHasASourceAndEveryTierItsDescription) {
  EXPECT_EQ(catalogue().size(), 42U);
  for (const Machine& machine : catalogue()) {
    for (const auto& [key, figure] : figures_of(machine)) {
      EXPECT_TRUE(figure.confidence != Confidence::user && figure.source != machine.id)
          << machine.id << " " << key;
    }
    for (const auto& tier : machine.tiers.values) {
      EXPECT_TRUE(!tier || (!tier->name.empty() && !tier->managed_by.empty() && !tier->hidden_costs.empty()))
          << machine.id;
    }
  }
}

TEST(Catalogue, NoMeasurementBeatsItsPeak) {
  for (const Machine& machine : catalogue()) {
    for (const auto& tier : machine.tiers.values) {
      if (!tier || !tier->bandwidth || !tier->measured_bandwidth) continue;
      EXPECT_LT(tier->measured_bandwidth->value, tier->bandwidth->value) << machine.id << " " << tier->name;
    }
  }
}

TEST(Catalogue, A3RidgePoints) {
  const auto ridge = [](const char* id, Precision precision) {
    return (*peak(device(id), precision) / *bandwidth(device(id), Resource::memory)).value;
  };
  EXPECT_NEAR(ridge("h100-sxm", Precision::bf16), 295.34, 0.005);
  EXPECT_NEAR(ridge("h100-sxm", Precision::fp8), 590.72, 0.005);
  EXPECT_NEAR(ridge("h100-sxm", Precision::tf32), 147.67, 0.005);
  EXPECT_NEAR(ridge("h100-sxm", Precision::fp32), 19.97, 0.005);  // 66.9, which datasheets round to 67
  EXPECT_DOUBLE_EQ(ridge("h200", Precision::bf16), 206.125);
}

TEST(Catalogue, CapacityIsWhatTheRuntimeReports) {
  constexpr Count mebibyte = 1 << 20;
  EXPECT_EQ(memory_capacity(device("h100-sxm")).value, 81'007 * mebibyte);  // CUDA's total
  EXPECT_EQ(memory_capacity(device("h200")).value, 143'771 * mebibyte);     // nvidia-smi's
  EXPECT_EQ(memory_capacity(device("m1-max")).value, 49'152 * mebibyte);    // the label less a margin
  EXPECT_EQ(capacity(device("h100-sxm"), Resource::registers)->value, 34'603'008);
  EXPECT_EQ(capacity(device("h100-sxm"), Resource::sram)->value, 30'818'304);
}

std::vector<Count> levels(const Machine& machine, Count ranks) {
  const RankLayout layout = lay_out_ranks(machine, ranks);
  return {layout.on_link, layout.groups_in_host, layout.hosts};
}

TEST(Topology, RanksFillTheLinkThenTheHostThenTheNetwork) {
  EXPECT_THAT(levels(device("h100-sxm"), 8), ElementsAre(8, 1, 1));
  EXPECT_THAT(levels(device("h100-sxm"), 16), ElementsAre(8, 1, 2));
  EXPECT_THAT(levels(device("h100-sxm"), 12), ElementsAre(6, 1, 2));
  EXPECT_THAT(levels(device("h100-nvl"), 8), ElementsAre(2, 4, 1));
  EXPECT_THAT(levels(device("rtx-4090"), 4), ElementsAre(1, 4, 1));
  EXPECT_THAT(levels(device("gb200"), 32), ElementsAre(32, 1, 1));
  EXPECT_THAT(levels(device("gh200"), 8), ElementsAre(2, 1, 4));
  EXPECT_THAT(levels(device("dgx-spark"), 4), ElementsAre(2, 1, 2));
  EXPECT_THAT(levels(device("m3-ultra"), 2), ElementsAre(1, 1, 2));
}

TEST(Topology, APartOfAMeshUsesOnlyItsOwnLinks) {
  EXPECT_EQ(link_bandwidth(device("mi300x"), 2)->value, 64e9);
  EXPECT_EQ(link_bandwidth(device("mi300x"), 8)->value, 448e9);
  EXPECT_EQ(link_bandwidth(device("h100-sxm"), 2)->value, 450e9);
}

constexpr const char* smallest =
    "[peak]\nbf16 = '10 TFLOP/s'\n[memory]\ncapacity = '8GiB'\nbandwidth = '100GB/s'\n";

Machine device_from(const std::string& text) { return read_device({"mine.toml", text}); }

TEST(DeviceFile, ThreeFiguresAreEnough) {
  const Machine machine = device_from(smallest);
  EXPECT_EQ(machine.id, "mine");
  EXPECT_EQ(memory_capacity(machine).value, 8'589'934'592);
  EXPECT_EQ(machine.peaks[Precision::bf16]->source, "mine.toml");
  EXPECT_FALSE(machine.tiers[Resource::l2]);
}

TEST(DeviceFile, ExtendsKeepsWhatItDoesNotReplace) {
  const Machine machine =
      device_from("extends = 'A100 SXM 80'\n[memory]\nbandwidth = '1TB/s'\n[peak]\nint8 = 'unknown'");
  EXPECT_EQ(machine.name, "mine");
  EXPECT_EQ(bandwidth(machine, Resource::memory)->value, 1e12);
  EXPECT_FALSE(machine.tiers[Resource::memory]->measured_bandwidth);
  EXPECT_FALSE(peak(machine, Precision::int8));
  EXPECT_EQ(peak(machine, Precision::bf16)->value, 312e12);
  EXPECT_EQ(machine.tiers[Resource::sram]->name, "shared memory");
}

TEST(DeviceFile, MistakesAreNamed) {
  EXPECT_THAT(REFUSAL(device_from(replaced(smallest, "bandwidth", "bandwith"))),
              HasSubstr("mine.toml:5: memory.bandwith: unknown key; did you mean bandwidth?"));
  EXPECT_THAT(REFUSAL(device_from(replaced(smallest, "'100GB/s'", "100"))),
              HasSubstr("memory.bandwidth: \"100\" is not a rate"));
  EXPECT_THAT(REFUSAL(device_from(replaced(smallest, "'8GiB'", "80"))), HasSubstr("24GiB or 24GB"));
  EXPECT_THAT(REFUSAL(device_from(replaced(smallest, "'100GB/s'", "'0GB/s'"))), HasSubstr("above zero"));
  EXPECT_THAT(REFUSAL(device_from(replaced(smallest, "capacity = '8GiB'", ""))),
              HasSubstr("memory.capacity"));
  EXPECT_THAT(REFUSAL(device_from(smallest + std::string("[link]\nbandwidth = '1GB/s'"))),
              HasSubstr("link.domain"));
  EXPECT_THAT(REFUSAL(device_from("extends = 'h201'")), HasSubstr("h200"));
  EXPECT_THAT(REFUSAL(device_from("format_version = 2\nnovelty = 1")), HasSubstr("upgrade"));
}

TEST(DeviceFile, AFlagOverridesOneFigure) {
  Machine machine = device("h100-sxm");
  override_figure(machine, "l2.capacity = 100MiB", "--set");
  EXPECT_EQ(capacity(machine, Resource::l2)->value, 104'857'600);
  EXPECT_EQ(machine.tiers[Resource::l2]->capacity->confidence, Confidence::user);
  EXPECT_THAT(REFUSAL(override_figure(machine, "memory.bandwidth", "--set")), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(REFUSAL(override_figure(machine, "memroy.bandwidth=1TB/s", "--set")),
              HasSubstr("did you mean memory?"));
}

TEST(Catalogue, ADriversNameFindsOneDeviceOnly) {
  for (const Machine& machine : catalogue()) {
    EXPECT_EQ(machine.driver_names.empty(), machine.vendor != "NVIDIA") << machine.id;
    for (const std::string& name : machine.driver_names) EXPECT_EQ(find_by_driver_name(name), &machine);
  }
  EXPECT_EQ(find_by_driver_name("NVIDIA A10G"), nullptr);
}

}  // namespace
}  // namespace tierline::test
