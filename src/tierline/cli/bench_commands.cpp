#include <algorithm>

#include <fmt/core.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/deployment_flags.hpp"
#include "tierline/cli/probe_command.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/cpu/topology.hpp"
#include "tierline/gpu/device.hpp"
#include "tierline/io/file.hpp"
#include "tierline/io/npy.hpp"
#include "tierline/machine/achieved.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/model/load.hpp"
#include "tierline/probe/local_device.hpp"
#include "tierline/report/bench_report.hpp"
#include "tierline/simd/device.hpp"

namespace tierline::cli {
namespace {

/// The processor that the flags choose, and the roofs that they name, if any.
class BenchChoice {
 public:
  explicit BenchChoice(const Arguments& arguments)
      : m_request(read_probe_request(arguments, Depth::quick)),
        m_instruction_set(arguments.text("--instruction-set")) {
    using On = ProbeRequest::On;
    if (arguments.has("--out") && arguments.text("--out") != "-") require_writable(arguments.text("--out"));
    if (arguments.has("--device")) m_machine = load_device(arguments.text("--device"));
    const bool describes_gpu = m_machine && m_machine->compute_capability;
    for (const char* flag : {"--threads", "--instruction-set"}) {
      if (!arguments.has(flag)) continue;
      refuse_if(m_request.on == On::gpu, std::string(flag) + " is for the CPU",
                "leave it out, or use --on cpu");
      m_request.on = On::cpu;
    }
    if (m_machine && !describes_gpu && m_request.on == On::either) m_request.on = On::cpu;
    m_gpu = choose_gpu(m_request);
    if (m_machine && (m_gpu ? !describes_gpu : !is_cpu(*m_machine))) {
      throw InputError(
          fmt::format("--device: {} is not {}, where the kernels would run", m_machine->name,
                      m_gpu ? "an NVIDIA GPU" : "a probed CPU"),
          "leave the flag out to measure the roofs now, or use `tierline explain` for another machine");
    }
    if (!m_instruction_set.empty()) {
      const std::vector<std::string> sets = kernels::Cpu::instruction_sets();
      const std::vector<std::string_view> names(sets.begin(), sets.end());
      refuse_if(
          !find_name(m_instruction_set, names),
          "--instruction-set: there are no kernels for " + in_quotes(m_instruction_set) + " on this CPU",
          "use " + list_of(sets, "or"));
    }
  }

  /// Notes in `site` what was opened, and whether its roofs are of something else.
  [[nodiscard]] std::unique_ptr<kernels::Device> open(BenchSite& site) const {
    auto device = m_gpu ? gpu::open_device(*m_gpu)
                        : simd::open_device({m_request.scope.threads.value_or(0), m_instruction_set});
    site.traits = device->traits();
    const std::string here =
        m_gpu ? site.traits.name : cpu::Topology().model() + ", " + count_of(site.traits.threads, "thread");
    if (m_machine && m_machine->name != here && std::ranges::count(m_machine->driver_names, here) == 0) {
      site.doubts.push_back(fmt::format(
          "The roofs are those of {}, but this ran on {}. Leave --device out to measure them now.",
          m_machine->name, here));
    }
    return device;
  }

  /// Call it before open(), whose threads would be in a probe's way.
  [[nodiscard]] BenchSite roofs(const Progress& progress) const {
    BenchSite site{.was_probed_now = !m_machine};
    if (m_machine) {
      site.machine = *m_machine;
      if (!m_machine->note.empty()) site.doubts.push_back(m_machine->name + ": " + m_machine->note);
    } else {
      ProbeRequest request = m_request;
      request.on = m_gpu ? ProbeRequest::On::gpu : ProbeRequest::On::cpu;
      const Probe probe = probe_machine(request, progress);
      refuse_if(!describes_a_device(probe), "the roofs could not be measured",
                "see what `tierline probe --quick` says");
      site.machine = read_device({"probe", device_file_of(probe)});
      site.doubts = doubts_about(probe);
    }
    site.machine = at_achieved_rates(site.machine).value_or(site.machine);
    return site;
  }

  [[nodiscard]] double share_for_roofs() const { return m_machine ? 0 : 0.3; }

 private:
  ProbeRequest m_request;
  std::string m_instruction_set;
  std::optional<Machine> m_machine;
  std::optional<int> m_gpu;
};

std::vector<Parameter> with_site_flags(std::vector<Parameter> flags) {
  flags.insert(flags.end(),
               {{"--on", "cpu|gpu|gpu:N", "Where to run (default: the first GPU, if there is one)"},
                {"--threads", "N", "Use at most this many (default: all that the system allows)"},
                {"--instruction-set", "NAME", "Such as avx2 (default: the best that the CPU has)"},
                {"--device", "DEVICE", "Take the roofs from local or a saved probe (default: probe now)"}});
  return flags;
}

void keep_named_variants(bench::Design& design, const std::vector<std::string>& typed) {
  if (typed.empty()) return;
  const auto names = names_in(design.variants, &bench::Variant::name);
  std::vector<bench::Variant> kept;
  for (const std::string& list : typed) {
    for (const std::string_view name : split(list, ','))
      kept.push_back(
          design.variants[within("--variant", [&] { return require_name(name, names, "variant"); })]);
  }
  design.variants = std::move(kept);
}

Outcome run_experiment(const bench::Experiment& experiment, const Arguments& arguments,
                       const Progress& progress) {
  const std::optional<Count> size = arguments.count("--size", limits::width, experiment.least_size);
  const BenchChoice choice(arguments);
  BenchSite site = choice.roofs(part_of(progress, 0, choice.share_for_roofs()));
  const auto device = choice.open(site);
  const bench::Testbed testbed{*device, site.machine};
  ExperimentResult result{experiment.name, size.value_or(experiment.usual_size(testbed))};
  result.design = experiment.design(testbed, result.size);
  keep_named_variants(result.design, arguments.all("--variant"));
  result.variants = run_design(result.design, testbed, part_of(progress, choice.share_for_roofs(), 1));
  progress("", 1);
  return {experiment_report(result, site)};
}

/// "1,2,3", or as Python prints a list.
std::vector<std::int32_t> parse_tokens(std::string text, Count vocabulary) {
  std::ranges::replace_if(
      text, [](char letter) { return std::string_view("[],\t\r\n").find(letter) != std::string_view::npos; },
      ' ');
  std::vector<std::int32_t> tokens;
  for (const std::string_view word : split(text, ' ')) {
    if (!word.empty()) tokens.push_back(static_cast<std::int32_t>(parse_count(word, 0, vocabulary - 1)));
  }
  refuse_if(tokens.empty(), "there are none", "give their ids, as in --tokens 1,15043,3186");
  return tokens;
}

/// The tokens are the prompt, and then one for each step of decode.
void fit_lengths_to_tokens(Workload& workload, Count tokens, const Arguments& arguments) {
  if (!arguments.has("--output"))
    workload.output = arguments.has("--input") ? tokens - workload.input + 1 : 1;
  if (!arguments.has("--input")) workload.input = tokens - workload.output + 1;
  refuse_if(
      workload.input < 1 || workload.output < 1 || workload.input + workload.output - 1 != tokens,
      fmt::format("--tokens has {}, which is not --input plus --output less one", count_of(tokens, "id")),
      "give the prompt, and then a token for each step of decode");
}

bench::ModelJob read_model_job(const Arguments& arguments) {
  const std::string reference = arguments.text("MODEL");
  bench::ModelJob job{.deployment = {.model = load_model(reference),
                                     .workload = read_workload(arguments),
                                     .weights = read_weights(arguments),
                                     .kv = read_kv(arguments),
                                     .fusion = read_fusion(arguments)},
                      .keeps_logits = arguments.has("--logits")};
  const Model& model = job.deployment.model;
  if (model.stored_sizes) job.checkpoint = checkpoint_folder(reference);
  if (const auto tokens = arguments.parsed(
          "--tokens", [&](const std::string& text) { return parse_tokens(text, model.vocabulary); })) {
    job.tokens = *tokens;
    fit_lengths_to_tokens(job.deployment.workload, std::ssize(job.tokens), arguments);
  }
  if (job.keeps_logits) {
    refuse_if(!job.checkpoint, "--logits: the weights would be random",
              "give a folder with config.json and safetensors files");
    refuse_if(job.tokens.empty(), "--logits: the tokens would be random", "give their ids with --tokens");
    refuse_if(arguments.text("--logits") == "-", "--logits: standard output holds the report", "name a file");
    require_writable(arguments.text("--logits"));
  }
  return job;
}

Outcome run_model_bench(const Arguments& arguments, const Progress& progress) {
  bench::ModelJob job = read_model_job(arguments);
  const BenchChoice choice(arguments);
  BenchSite site = choice.roofs(part_of(progress, 0, choice.share_for_roofs() / 3));
  job.deployment.machine = site.machine;
  validate(job.deployment);
  const auto device = choice.open(site);
  const bench::ModelRun run = run_model(job, *device, part_of(progress, choice.share_for_roofs() / 3, 1));
  if (job.keeps_logits)
    write_atomically(arguments.text("--logits"), npy_file(run.logits, job.deployment.workload.output));
  return {model_run_report(job, run, site)};
}

}  // namespace

std::vector<Command> bench_commands(const Progress& progress) {
  std::vector<Command> commands{
      {.name = "bench",
       .summary = "How near the floor real kernels get on this machine",
       .examples = {"bench tiling", "bench model llama-3.2-1b --weights q4_0"}},
      {.name = "bench model",
       .summary = "Run the program that explain prices, with random weights or a folder's own",
       .parameters = with_site_flags(
           {{"MODEL", "",
             "As for explain. Only a local folder of safetensors runs its own weights; the rest get random "
             "ones",
             Parameter::Arity::required},
            {"--batch", "N", "Sequences at a time (default: 1)"},
            {"--input", "N", "Prompt tokens in each (default: 1024)"},
            {"--output", "N", "Steps for each, prefill included (default: 128)"},
            {"--weights", "FORMAT", "fp32 bf16 fp16 q8_0 q6_k q4_0 (default: the model's)"},
            {"--kv", "FORMAT", "fp32 bf16 fp16 int8 (default: 16 bits)"},
            fusion_flag(),
            {"--tokens", "IDS", "The prompt's ids, then one for each step of decode (default: random)"},
            {"--logits", "FILE", "Write a row of logits for each step, as a NumPy file"}}),
       .examples =
           {"bench model llama-3.2-1b --weights q4_0 --input 256 --output 32",
            "bench model ./checkpoint --weights fp32 --kv fp32 --tokens 1,450,4996 --logits logits.npy"},
       .run = [progress](const Arguments& arguments) { return run_model_bench(arguments, progress); }}};
  for (const bench::Experiment& experiment : bench::experiments()) {
    commands.push_back(
        {.name = "bench " + experiment.name,
         .summary = experiment.summary,
         .parameters = with_site_flags({{"--size", "N", experiment.size_help},
                                        {"--variant", "NAMES", "Run only these, as in a,b (default: all)"}}),
         .examples = {"bench " + experiment.name},
         .run = [&experiment, progress](const Arguments& arguments) {
           return run_experiment(experiment, arguments, progress);
         }});
  }
  return commands;
}

}  // namespace tierline::cli
