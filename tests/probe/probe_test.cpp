#include <sstream>

#include "emulator/emulator.hpp"
#include "support/command_line.hpp"
#include "support/environment.hpp"
#include "support/support.hpp"
#include "support/surveys.hpp"
#include "tierline/cli/launcher.hpp"
#include "tierline/cli/run.hpp"
#include "tierline/machine/catalogue.hpp"

namespace tierline::test {
namespace {

Headline bytes_at(double rate) { return {{reading_of(1 << 30, rate, 1)}}; }
Headline flops_at(double rate) {
  return {{{.kernel = "made up", .work = {.flops = {rate}}, .time = {.median = {1}}}}};
}

Curve link_at(const std::string& name, double rate) {
  return {Sweep::transfer,
          name,
          {reading_of(1000, 1e3, 5e-6 + (1e3 / rate)), reading_of(1'000'000'000, 1e9, 5e-6 + (1e9 / rate))}};
}

/// 64 GiB at 100 GB/s, and 1 TFLOP/s.
Probe made_up_cpu() {
  Probe probe{.host = "box", .date = "2030-01-01T00:00:00Z"};
  probe.cpu = {.environment = {.processor = "Chip \"9\" \\ [x]\n"}, .units = 8};
  probe.cpu.levels = {{Resource::llc, "L3", Bytes{32 << 20}},
                      {Resource::memory, "DRAM", Bytes{Count{64} << 30}}};
  probe.cpu.levels[0].streams[Stream::read] = bytes_at(50e9);
  probe.cpu.levels[1].streams[Stream::read] = bytes_at(100e9);
  probe.cpu.peaks[Precision::fp32] = flops_at(1e12);
  return probe;
}

/// Eight GPUs with an H100's size: 3 TB/s, and 800 TFLOP/s in bf16.
Probe made_up_gpu(const std::string& name) {
  Probe probe = made_up_cpu();
  Survey& gpu = probe.gpu.emplace(Survey{.environment = {.processor = name},
                                         .units = 132,
                                         .compute_capability = "9.0",
                                         .shares_host_memory = false,
                                         .has_nvlink = true,
                                         .gpus_in_host = 8});
  gpu.levels = {{Resource::memory, "GPU memory", Bytes{Count{79} << 30}}};
  gpu.levels[0].streams[Stream::read] = bytes_at(3e12);
  gpu.peaks[Precision::fp32] = flops_at(60e12);
  gpu.peaks[Precision::fp16] = gpu.peaks[Precision::bf16] = flops_at(800e12);
  gpu.curves = {link_at("pinned to device", 50e9), link_at("to GPU 1", 370e9)};
  return probe;
}

/// With a home of its own for the device "local".
class Probes : public testing::Test {
 protected:
  Probes() { m_variables.set("XDG_DATA_HOME", (std::filesystem::current_path() / "data").string()); }

  static Reply probe_with(const cli::Prober& prober, std::vector<std::string> words = {},
                          bool is_terminal = false) {
    words.insert(words.begin(), "probe");
    std::ostringstream out;
    std::ostringstream err;
    const int code = cli::run(words, {out, err, false, is_terminal}, prober);
    return {code, out.str(), err.str()};
  }

  static Reply report_of(const Probe& probe, const std::vector<std::string>& words = {}) {
    return probe_with([&](const auto&, const auto&) { return probe; }, words);
  }

  /// The real probe, with no time for samples.
  static Probe hurry(cli::ProbeRequest request, const Progress& progress) {
    request.scope.effort = hasty(Depth::quick).effort;
    request.scope.memory = least_probe_memory;
    return cli::probe_machine(request, progress);
  }

 private:
  Scratch m_scratch;
  Variables m_variables;
};

const char* const one_step = "explain llama-3.1-8b --batch 32 --input 8191 --output 2 --device ";

TEST_F(Probes, ThisMachineBecomesTheDeviceLocalInEveryCommand) {
  EXPECT_THAT(ask("devices local").err, HasSubstr("run `tierline probe`"));
  const Json probe = ask_json("probe --quick --memory 8MiB --threads 1");
  EXPECT_EQ(probe["gpu_absence"], "there is no NVIDIA driver");
  EXPECT_EQ(probe["environment"]["threads"], 1);
  for (const Json& check : probe["checks"]) EXPECT_NE(check["status"], "failed") << check;

  const Json gemm = ask_json("op gemm --m 1024 --n 1024 --k 1024 --weights fp32 --device local");
  EXPECT_NEAR(gemm["peak_flops_per_s"].get<double>() / probe["compute"]["fp32_flops_per_s"].get<double>(), 1,
              1e-3);
  EXPECT_NEAR(gemm["peak_bytes_per_s"]["memory"].get<double>() /
                  probe["tiers"]["memory"]["read_bytes_per_s"].get<double>(),
              1, 1e-3);
  for (const char* line : {"explain qwen3-0.6b --device LOCAL", "fit qwen3-0.6b --device local",
                           "devices local", "devices local --toml"})
    EXPECT_EQ(ask(line).code, 0) << line;
}

TEST_F(Probes, TheExamplesInTheHelpRunAndDrawCurves) {
  for (const std::string& example : cli::probe_command(ignore_progress, {}).examples) {
    const auto words = split(example, ' ');
    const Reply reply = probe_with(hurry, {words.begin() + 1, words.end()}, true);
    EXPECT_EQ(reply.code, 0) << reply.err;
    EXPECT_THAT(reply.out, AllOf(HasSubstr("Latency against working set"), HasSubstr("* pointer chase")));
    EXPECT_THAT(reply.err, AllOf(testing::StartsWith("\r\x1B[K[...."), HasSubstr("#.] arithmetic\r\x1B[K")));
  }
}

TEST_F(Probes, AGpuBecomesTheDeviceAndTheCpuItsHost) {
  const Emulation emulation({.driver_version = 13'000, .count = 2});
  const Json probe = Json::parse(probe_with(hurry, {"--quick", "--on", "gpu:1", "--format", "json"}).out);
  ASSERT_TRUE(probe["device_file"].is_string()) << probe["warnings"];
  EXPECT_EQ(probe["environment"]["processor"], "Emulated GPU");
  EXPECT_EQ(probe["links"].back()["name"], "through the host to GPU 0");
  const Json device = ask_json("devices local");
  EXPECT_EQ(device["tiers"]["memory"]["capacity_bytes"], Count{16} << 30);
  EXPECT_EQ(device["tiers"]["host"]["capacity_bytes"], probe["host"]["environment"]["memory_bytes"]);
  EXPECT_THAT(probe_with(hurry, {"--on", "gpu:2"}).err, HasSubstr("this process sees 2 GPUs"));
}

TEST_F(Probes, AGpuThatCannotBeUsedLeavesTheCpuUnlessItWasAskedFor) {
  const Emulation emulation({.driver_version = 13'000, .count = 1, .free_memory = 1 << 20});
  const Json probe = Json::parse(probe_with(hurry, {"--quick", "--format", "json"}).out);
  EXPECT_EQ(probe["inputs"]["on"], "cpu");
  EXPECT_THAT(probe["gpu_absence"].get<std::string>(), HasSubstr("may use only 512 KiB of Emulated GPU"));
  EXPECT_EQ(probe_with(hurry, {"--on", "gpu"}).code, 2);
}

TEST_F(Probes, WithoutADatasheetEveryFloorIsLabelledAsAchieved) {
  ASSERT_EQ(report_of(made_up_cpu()).code, 0);
  const Json result = ask_json(one_step + std::string("local --set peak.bf16=100TFLOPS"));
  EXPECT_EQ(result["inputs"]["rates"], "achieved");
  EXPECT_EQ(result["inputs"]["device_name"], "Chip \"9\" \\ [x]?, 8 threads (modified)");
  // A cache's probed rate is no part of it, however low.
  EXPECT_DOUBLE_EQ(result["decode"]["floor_s"], result["decode"]["bytes"]["memory"].get<double>() / 100e9);
  EXPECT_FALSE(result["decode"].contains("achieved"));
  EXPECT_THAT(ask(one_step + std::string("local")).out,
              AllOf(HasSubstr("a step at achieved rates:"), Not(HasSubstr(": at most"))));
  EXPECT_THAT(ask("fit qwen3-8b --device local").out,
              AllOf(HasSubstr("under llama.cpp"), HasSubstr("at achieved rates")));
}

TEST_F(Probes, AKnownGpuKeepsItsDatasheetAndExplainShowsBothFloors) {
  const Reply reply = report_of(made_up_gpu("NVIDIA H100 80GB HBM3"));
  EXPECT_THAT(reply.out,
              HasSubstr("HBM3 reads at 3.00 TB/s (90% of the datasheet), and bf16 arithmetic reaches 800"));
  const Json local = ask_json(one_step + std::string("local"));
  const Json datasheet = ask_json(one_step + std::string("h100-sxm"));
  EXPECT_EQ(local["inputs"]["rates"], "peak");
  EXPECT_EQ(local["decode"]["floor_s"], datasheet["decode"]["floor_s"]);
  EXPECT_DOUBLE_EQ(local["decode"]["achieved"]["floor_s"],
                   local["decode"]["bytes"]["memory"].get<double>() / 3e12);
  EXPECT_DOUBLE_EQ(local["prefill"]["achieved"]["floor_s"], local["prefill"]["flops"].get<double>() / 800e12);
  EXPECT_FALSE(datasheet["decode"].contains("achieved"));
  EXPECT_THAT(ask(one_step + std::string("local")).out,
              HasSubstr("At achieved rates, 16.5 ms: 60.7 tokens/s a user."));
  EXPECT_THAT(ask_json(one_step + std::string("local --weights fp8"))["assumptions"].dump(),
              HasSubstr("keeps the datasheet's peak.fp8."));

  // What was measured on one part says nothing about another.
  const Json changed =
      ask_json(one_step + std::string("local --set memory.bandwidth=5TB/s --set peak.bf16=2PFLOPS"));
  EXPECT_EQ(changed["request"]["achieved"]["floor_s"], changed["request"]["floor_s"]);
}

TEST_F(Probes, AnUnknownGpuOrASliceOfAKnownOneGetsNoDatasheet) {
  Probe slice = made_up_gpu("NVIDIA H100 80GB HBM3");
  slice.gpu->units = 60;
  for (const Probe& probe : {made_up_gpu("NVIDIA H200 NVL"), slice}) {
    ASSERT_EQ(report_of(probe).code, 0);
    const Machine machine = load_device("local");
    EXPECT_EQ(memory_bandwidth(machine).value, 3e12);
    EXPECT_NEAR(bandwidth(machine, Resource::host_link)->value, 50e9, 0.02e9);
    EXPECT_NEAR(machine.tiers[Resource::link]->latency->value.value, 5e-6, 1e-10);
    EXPECT_EQ(machine.topology.domain->confidence, Confidence::assumed);  // one peer of seven was tried
  }
}

TEST_F(Probes, GpusWithoutTheirBridgeTalkOverPcie) {
  Probe probe = made_up_gpu("NVIDIA H100 80GB HBM3");
  probe.gpu->curves.back() = link_at("to GPU 1", 45e9);  // no partner, perhaps
  report_of(probe);
  EXPECT_NE(load_device("local").tiers[Resource::link]->measured_bandwidth->confidence, Confidence::probed);
  probe.gpu->has_nvlink = false;
  report_of(probe);
  EXPECT_EQ(ask_json(one_step + std::string("local --tp 2"))["decode"]["bytes"]["link"], 0);
}

TEST_F(Probes, DoubtsFollowTheFileIntoEveryAnswer) {
  Probe probe = made_up_cpu();
  probe.cpu.noise = {"it was loud"};
  probe.cpu.checks = {{"strides", Check::Status::failed, "it broke"}};
  const Reply reply = report_of(probe);
  EXPECT_EQ(reply.code, 1);
  EXPECT_THAT(reply.out, HasSubstr("too noisy to trust"));
  EXPECT_THAT(ask_json(one_step + std::string("local"))["assumptions"].dump(),
              AllOf(HasSubstr("it was loud"), HasSubstr("it broke")));
}

TEST_F(Probes, AnInterruptedOrUselessProbeLeavesTheOldFileWhole) {
  report_of(made_up_cpu());
  const std::string before = read_file(local_device_path());
  EXPECT_EQ(probe_with([](const auto&, const auto&) -> Probe { throw std::runtime_error("cut short"); }).code,
            70);
  Probe useless = made_up_gpu("Some GPU");
  useless.gpu->peaks = {};
  EXPECT_THAT(report_of(useless).out, HasSubstr("No device file was written."));
  EXPECT_THAT(report_of(made_up_gpu("Some GPU"), {"--save", "my gpu.toml"}).out,
              HasSubstr("--device 'my gpu.toml'"));
  EXPECT_EQ(read_file(local_device_path()), before);
}

TEST_F(Probes, BadInputIsRefusedBeforeAnythingIsMeasured) {
  for (const auto& [flags, message] : std::vector<std::pair<std::string, std::string>>{
           {"--on gpu", "there is no NVIDIA driver; leave the flag out"},
           {"--on tpu", "--on: unknown processor"},
           {"--on cpu:1", "only a GPU takes a number"},
           {"--threads 0", "--threads: 0 is too small"},
           {"--memory 1kB", "give 4.00 MiB or more"},
           {"--save no/such/folder.toml", "cannot write it"},
           {"--save .", "Is a directory"},
           {"--out no/such/folder.json", "cannot write it"},
           {"--save a.toml --out ./a.toml", "which this command also writes"}}) {
    const Reply reply = ask("probe " + flags);
    EXPECT_EQ(reply.code, 2) << flags;
    EXPECT_THAT(reply.err, HasSubstr(message)) << flags;
  }
}

TEST_F(Probes, ASlowHostStandsOutAndTheNetworkReachesTheFile) {
  const auto rank = [](const char* host, double memory, std::optional<ByteRate> link) {
    return RankSummary{{.memory = ByteRate{memory}, .arithmetic = FlopRate{1e12}, .from_first = link}, host};
  };
  Probe probe = made_up_cpu();
  probe.cluster = {.ranks = {rank("a", 100e9, {}), rank("a", 98e9, {{90e9}}), rank("b", 60e9, {{12e9}}),
                             rank("c", 99e9, {{3e9}}), rank("d", 101e9, {{12e9}})},
                   .network = link_at("MPI message between hosts", 12e9)};
  EXPECT_THAT(describe_slowness(probe.cluster->ranks),
              ElementsAre("", "", "memory at 61% of the median", "link at 25% of the median", ""));
  EXPECT_THAT(report_of(probe).out,
              HasSubstr("Of 5 ranks on 4 hosts, rank 2 on b and rank 3 on c are slow."));
  EXPECT_NEAR(bandwidth(load_device("local"), Resource::network)->value, 12e9, 0.01e9);
}

TEST(Launchers, OnlyAProbeOfSeveralRanksGoesToMpi) {
  const std::vector<std::string> probe{"probe", "--quick"};
  Variables variables;
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) variables.set(name, std::nullopt);
  variables.set("SLURM_STEP_NUM_TASKS", "1");
  EXPECT_FALSE(cli::is_cluster_probe(probe));
  variables.set("SLURM_STEP_NUM_TASKS", "16");
  EXPECT_TRUE(cli::is_cluster_probe(probe));
  EXPECT_FALSE(cli::is_cluster_probe(std::vector<std::string>{"devices"}));
}

}  // namespace
}  // namespace tierline::test
