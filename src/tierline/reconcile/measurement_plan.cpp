#include "tierline/reconcile/measurement_plan.hpp"

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/io/embedded.hpp"
#include "tierline/machine/achieved.hpp"
#include "tierline/reconcile/bench_commands.hpp"
#include "tierline/reconcile/comparison.hpp"
#include "tierline/serve/serving.hpp"

namespace tierline {
namespace {

constexpr Count traced_output = 9;
/// A profiler with counters takes a second for every few kernels.
constexpr Count counted_output = 2;

Workload with_output(Workload workload, Count most) {
  workload.output = std::min(workload.output, most);
  return workload;
}

/// A line that starts by setting a variable is no program.
std::string as_argument(const std::string& line) {
  return line.find('=') < line.find(' ') ? "env " + line : line;
}

class Planner {
 public:
  Planner(const Deployment& deployment, const ServedNames& names, const std::string& flags)
      : m_commands(deployment, names), m_flags(flags), m_plan{deployment} {
    // llama-bench has one sequence.
    if (runs_llama_cpp(deployment)) m_fixed.batch = 1;
    m_plan.evaluation = evaluate(deployment);
    m_plan.estimates = estimates_of(deployment, m_plan.evaluation);
    m_plan.caveats = {caveats_for(deployment, m_plan.evaluation).warnings, names.notes};
  }

  MeasurementPlan plan() && {
    add_fixed_batch();
    add_clients();
    add_torch_trace();
    if (m_plan.deployment.machine.vendor == "NVIDIA") add_nsight();
    add_matrix();
    std::vector<std::string>& notes = m_plan.caveats.assumptions;
    notes.emplace_back(
        "An estimate's range should hold four runs in five, so one reading outside it is a doubt. One beyond "
        "a floor refutes the inputs or the ledger.");
    if (m_commands.needs_script() && device_count(m_plan.deployment.parallel) > 1)
      notes.push_back(fmt::format("{} runs on one device: add the parallelism to it.", script_file));
    if (!m_commands.can_be_traced(m_fixed))
      notes.emplace_back("No trace is planned for pipelines, drafts or replicas, nor for vLLM before 0.13.");
    if (const Storage& storage = m_plan.evaluation.setup.plan.numerics.storage;
        m_commands.needs_script() && !storage.is_checkpoints && storage.matrices.format != storage.plain)
      m_plan.caveats.warnings.push_back(fmt::format("{} quantizes nothing: give it a checkpoint in {}.",
                                                    script_file, storage.weights.name));
    if (m_plan.deployment.workload.prefix > 0)
      notes.emplace_back("Only llama-bench is given the cached prefix. The other commands run without one.");
    return std::move(m_plan);
  }

 private:
  [[nodiscard]] Deployment at(const Workload& workload) const {
    Deployment deployment = m_plan.deployment;
    deployment.workload = workload;
    if (!runs_llama_cpp(deployment)) deployment.workload.prefix = 0;
    return deployment;
  }

  [[nodiscard]] std::string reconciling(const std::string& file, const std::optional<Workload>& workload = {},
                                        bool needs_phase = false) const {
    std::string line = fmt::format("tierline reconcile {}", m_flags);
    if (workload)
      line += fmt::format(" --batch {} --input {} --output {}", workload->batch, workload->input,
                          workload->output);
    if (workload && needs_phase) line += workload->output > 1 ? " --phase decode" : " --phase prefill";
    return line + " " + file;
  }

  [[nodiscard]] const char* floor_words() const {
    return has_probed_peaks(m_plan.deployment.machine) ? "the floor at achieved rates" : "the floor";
  }

  [[nodiscard]] Expectation time_expected(std::string reading, const Estimate& estimate) const {
    return {std::move(reading),
            estimate.time,
            {{estimate.low, estimate.high}},
            fmt::format("under {}, {}", display(estimate.floor), floor_words())};
  }

  [[nodiscard]] Expectation rate_expected(std::string reading, Count tokens, const Estimate& estimate) const {
    const auto rate = [&](Seconds time) { return TokenRate{static_cast<double>(tokens) / time.value}; };
    return {std::move(reading),
            rate(estimate.time),
            {{rate(estimate.high), rate(estimate.low)}},
            fmt::format("over {}, from {}", display(rate(estimate.floor)), floor_words())};
  }

  void add_fixed_batch() {
    const Deployment deployment = at(m_fixed);
    const std::string command = m_commands.fixed_batch(m_fixed, false, "times.json");
    if (command.empty()) return;
    const Estimates estimates = estimates_of(deployment, evaluate(deployment));
    PlannedRun run{"fixed-batch", "Time a fixed batch", {command}};
    if (m_commands.needs_script())
      run.commands.insert(
          run.commands.begin(),
          fmt::format("tierline explain {} --measurement-script --out {}", m_flags, script_file));
    const bool states_workload = m_commands.needs_script() || runs_llama_cpp(deployment);
    run.commands.push_back(
        reconciling("times.json", states_workload ? std::nullopt : std::optional(m_fixed)));
    if (runs_llama_cpp(deployment)) {
      run.expectations.push_back(rate_expected("avg_ts of the prompt", m_fixed.input - m_fixed.prefix,
                                               estimates[PhaseKind::prefill]));
      if (m_fixed.output > 1)
        run.expectations.push_back(rate_expected("avg_ts of generation", 1, estimates[PhaseKind::decode]));
    } else {
      run.expectations.push_back(time_expected("avg_latency", estimates[PhaseKind::request]));
    }
    m_plan.runs.push_back(std::move(run));
  }

  [[nodiscard]] MatrixCell served(Workload workload, const std::string& file) const {
    workload.prefix = 0;
    MatrixCell cell{.workload = workload,
                    .has_clients = true,
                    .command = m_commands.clients(workload, file, m_plan.matrix.size() + m_plan.runs.size())};
    // Simulating takes time for each token.
    constexpr double most_tokens = 2e8;
    if (cell.command.empty() ||
        static_cast<double>(rounds_of_clients * workload.batch) * static_cast<double>(workload.output) >
            most_tokens)
      return {};
    const Serving serving = serve({.deployment = at(workload),
                                   .load = {.concurrency = workload.batch,
                                            .requests = rounds_of_clients * workload.batch,
                                            .mean = workload}});
    cell.fits = !obstacle_to(serving.service);
    cell.estimates = {{serving.estimates[Measure::ttft], serving.estimates[Measure::tpot], std::nullopt}};
    Workload alone = workload;
    alone.batch = 1;
    const Evaluation evaluation = evaluate(at(alone));
    for (const PhaseKind phase : every<PhaseKind>) {
      if (auto& estimate = cell.estimates[phase])
        estimate->floor = floor_under_load(evaluation.phases[phase].floor, *estimate);
    }
    return cell;
  }

  void add_clients() {
    const MatrixCell cell = served(m_plan.deployment.workload, "served.json");
    if (!cell.fits) return;
    const LaunchCommand server = m_commands.server(cell.workload);
    for (const std::string& note : server.notes) add_once(m_plan.caveats.assumptions, note);
    if (runs_llama_cpp(m_plan.deployment))
      m_plan.caveats.assumptions.emplace_back(
          "Put the folder or Hub id of the model's tokenizer in place of TOKENIZER.");
    PlannedRun run{"server",
                   "Load a server with " + count_of(cell.workload.batch, "client"),
                   {server.line + " &  # wait until it is ready", cell.command, reconciling("served.json")}};
    for (const auto& [reading, phase] :
         {std::pair("mean TTFT", PhaseKind::prefill), std::pair("mean TPOT", PhaseKind::decode)}) {
      if (const auto& estimate = cell.estimates[phase])
        run.expectations.push_back(time_expected(reading, *estimate));
    }
    m_plan.runs.push_back(std::move(run));
  }

  [[nodiscard]] std::vector<Expectation> expected_of_steps(const Workload& workload, bool has_prefill) const {
    const Deployment deployment = at(workload);
    const Evaluation evaluation = evaluate(deployment);
    const Estimates estimates = estimates_of(deployment, evaluation);
    std::vector<Expectation> all;
    if (has_prefill || workload.output == 1)
      all.push_back(time_expected("prefill", estimates[PhaseKind::prefill]));
    if (workload.output > 1) all.push_back(time_expected("a step of decode", estimates[PhaseKind::decode]));
    const Count launches = kernel_count(evaluation.setup.stages.front());
    all.push_back({"kernels in a step",
                   launches,
                   {},
                   fmt::format("over {}: less is fused than assumed", display(2 * launches))});
    return all;
  }

  void add_torch_trace() {
    const Workload workload = with_output(m_fixed, traced_output);
    const auto [command, file] = m_commands.torch_trace(workload);
    if (command.empty()) return;
    m_plan.runs.push_back(
        {"torch-profiler",
         "Trace it with torch.profiler",
         {command, m_commands.needs_script() ? reconciling(file) : reconciling(file, workload, true)},
         expected_of_steps(workload, m_commands.needs_script())});
  }

  void add_nsight() {
    const Workload traced = with_output(m_fixed, traced_output);
    const auto [program, marks] = m_commands.profiled_program(traced);
    if (program.empty()) return;
    m_plan.runs.push_back(
        {"nsys",
         "Trace it with Nsight Systems, which slows the host less",
         {fmt::format("nsys profile --trace=cuda --cuda-graph-trace=node --trace-fork-before-exec=true{} "
                      "--force-overwrite=true -o run {}",
                      marks ? " --capture-range=cudaProfilerApi" : "", as_argument(program)),
          "nsys stats --report cuda_gpu_trace --format csv --force-export=true run.nsys-rep > kernels.csv",
          reconciling("kernels.csv", traced, true)},
         expected_of_steps(traced, false)});

    const Workload counted = with_output(m_fixed, counted_output);
    const Totals totals =
        evaluate(at(counted)).phases[counted.output > 1 ? PhaseKind::decode : PhaseKind::prefill].totals;
    const Traffic least = least_counted(totals.compulsory[Resource::memory], m_plan.deployment.machine);
    m_plan.runs.push_back(
        {"ncu",
         "Count its bytes with Nsight Compute",
         {fmt::format("ncu --target-processes all --devices 0 --graph-profiling node --clock-control none{} "
                      "--metrics gpu__time_duration.sum,dram__bytes_read.sum,dram__bytes_write.sum --csv "
                      "--page raw --log-file counters.csv {}",
                      marks ? " --profile-from-start off" : "",
                      as_argument(m_commands.profiled_program(counted).first)),
          reconciling("counters.csv", counted, true)},
         {{"DRAM bytes of the last step",
           totals.scheduled[Resource::memory],
           {},
           fmt::format("under {}: too few of the compulsory bytes", display(least))}}});
  }

  /// One factor at a time, so that each reading has one cause.
  [[nodiscard]] std::vector<Workload> workloads_around(
      const Workload& middle, std::initializer_list<Count Workload::*> factors) const {
    const Count longest = m_plan.deployment.flags.max_context.value_or(
        m_plan.deployment.model.max_context.value_or(limits::tokens));
    std::vector<Workload> all{middle};
    for (const auto factor : factors) {
      for (const Count value : {middle.*factor / 4, middle.*factor * 4}) {
        Workload other = middle;
        other.*factor = value;
        const bool is_possible =
            value >= 1 && other.input > other.prefix && other.input + other.output <= longest &&
            other.batch <= m_plan.deployment.flags.max_sequences.value_or(limits::sequences);
        if (is_possible) all.push_back(other);
      }
    }
    return all;
  }

  void add_matrix() {
    const auto file = [&] { return fmt::format("run{}.json", m_plan.matrix.size() + 1); };
    const auto add_fixed = [&](const Workload& workload, bool is_cold) {
      const Evaluation evaluation = evaluate(at(workload));
      MatrixCell cell{.workload = workload,
                      .is_cold = is_cold,
                      .fits = fits(evaluation.capacity),
                      .command = m_commands.fixed_batch(workload, is_cold, file())};
      const Estimates estimates = estimates_of(at(workload), evaluation);
      for (const PhaseKind phase : every<PhaseKind>) {
        if (has_phase(workload, phase)) cell.estimates[phase] = estimates[phase];
      }
      if (!cell.command.empty()) m_plan.matrix.push_back(std::move(cell));
    };
    for (const Workload& workload :
         workloads_around(m_fixed, {&Workload::input, &Workload::output, &Workload::batch})) {
      if (workload.batch == 1 || !runs_llama_cpp(m_plan.deployment)) add_fixed(workload, false);
    }
    add_fixed(m_fixed, true);
    const Workload& own = m_plan.deployment.workload;
    for (const Workload& workload :
         m_plan.matrix.empty()
             ? workloads_around(own, {&Workload::input, &Workload::output, &Workload::batch})
             : workloads_around(own, {&Workload::batch})) {
      if (MatrixCell cell = served(workload, file()); !cell.command.empty())
        m_plan.matrix.push_back(std::move(cell));
    }
  }

  BenchCommands m_commands;
  const std::string& m_flags;
  MeasurementPlan m_plan;
  Workload m_fixed = m_plan.deployment.workload;
};

}  // namespace

MeasurementPlan plan_measurements(const Deployment& deployment, const ServedNames& names,
                                  const std::string& flags) {
  validate(deployment);
  return Planner(deployment, names, flags).plan();
}

std::string measuring_script() { return std::string(embedded_scripts().front().text); }

}  // namespace tierline
