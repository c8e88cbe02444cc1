#include <fmt/core.h>

#include "tierline/cli/claim.hpp"
#include "tierline/cli/commands.hpp"
#include "tierline/cli/deployment_flags.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/file.hpp"
#include "tierline/report/check_report.hpp"

namespace tierline::cli {
namespace {

namespace fs = std::filesystem;

Thresholds with_tolerance(Thresholds tolerances, const Arguments& arguments) {
  if (const auto tolerance = arguments.parsed("--tolerance", parse_fraction))
    tolerances.values.fill(tolerance);
  return tolerances;
}

GatedDeployment compare_profiles(const std::vector<fs::path>& paths, const Arguments& arguments) {
  for (const char* flag : {"--baseline", "--save-baseline", "--software"})
    refuse_if(arguments.has(flag), fmt::format("{} needs a scenario", flag),
              "give one TOML file, or leave it out");
  const auto run = [](const fs::path& path, Warnings& warnings) {
    const Reconciliation files = reconcile({&path, 1}, {}, {});
    BoundRun bound = bound_run_of(files, {}, {}, {});
    refuse_if(bound.observed.values.empty() && bound.observed.kernels.empty(),
              path.string() + " has nothing to compare without a model",
              "give two profiles, or name the model in a scenario");
    warnings.insert(warnings.end(), files.compared.warnings.begin(), files.compared.warnings.end());
    return std::pair(std::move(bound), files.inspections.front().tool);
  };
  GatedDeployment gated{"After against before"};
  auto [before, first_tool] = run(paths.front(), gated.warnings);
  const auto [after, second_tool] = run(paths.back(), gated.warnings);
  refuse_if(first_tool != second_tool,
            fmt::format("the first file is {}, and the second {}", name_of(first_tool), name_of(second_tool)),
            "give two of one tool");
  if (std::string& device = before.subject[Binding::device]; device != after.subject[Binding::device]) {
    gated.warnings.push_back(fmt::format("The first file is of {}, and the second of {}.", in_quotes(device),
                                         in_quotes(after.subject[Binding::device])));
    device = after.subject[Binding::device];
  }
  check_against(gated, after, before, with_tolerance({}, arguments));
  return gated;
}

class ScenarioRunner {
 public:
  ScenarioRunner(const fs::path& path, const Arguments& arguments)
      : m_arguments(arguments), m_folder(path.parent_path()) {
    const std::vector<Parameter> parameters = deployment_parameters();
    std::vector<std::string_view> keys{"phase"};
    for (const Parameter& each : parameters)
      keys.push_back(each.name == "MODEL" ? std::string_view("model")
                                          : std::string_view(each.name).substr(2));
    m_scenario = read_scenario(path, keys);
    for (const std::string& text : arguments.all("--software")) {
      const std::size_t sign = text.find('=');
      refuse_if(sign == 0 || sign == std::string::npos,
                "--software " + in_quotes(text) + " is no NAME=VERSION", "give such as driver=580.65");
      m_scenario.versions[text.substr(0, sign)] = text.substr(sign + 1);
    }
    if (arguments.has("--baseline")) m_scenario.baseline = arguments.text("--baseline");
    refuse_if(m_saves && !m_scenario.baseline, "--save-baseline needs a file",
              "add --baseline FILE, or set baseline in the scenario");
    for (const ScenarioEntry& entry : m_scenario.entries)
      require_apart(arguments, {"--junit", "--prometheus", "--out"}, files_among(entry.files));
    if (m_scenario.baseline)
      require_apart(arguments, {"--junit", "--prometheus", "--out"}, std::array{*m_scenario.baseline});
    if (m_scenario.baseline && !m_saves) m_baseline = read_baseline(*m_scenario.baseline);
  }

  /// With the title of the report.
  std::pair<std::vector<GatedDeployment>, std::string> run() {
    std::vector<GatedDeployment> all;
    all.reserve(m_scenario.entries.size());
    for (const ScenarioEntry& entry : m_scenario.entries)
      all.push_back(within(fmt::format("{} ({})", entry.place, entry.name), [&] { return gate(entry); }));
    for (const auto& [name, unused] : m_baseline) {
      if (std::ranges::count(all, name, &GatedDeployment::name) == 0)
        all.back().warnings.push_back(
            fmt::format("The baseline also has {}, which the scenario no longer checks.", in_quotes(name)));
    }
    const std::string title = count_of(std::ssize(all), "deployment");
    if (!m_saves) return {std::move(all), title};
    if (breaches_in(all) > 0) return {std::move(all), title + "; the baseline is not saved"};
    refuse_if(m_baseline.empty(), "no deployment has files, so there is no measurement to save",
              "list some under files");
    save_baseline(m_baseline, m_scenario.baseline.value_or(""));
    return {std::move(all), title + "; the baseline is saved"};
  }

 private:
  [[nodiscard]] Arguments arguments_of(const ScenarioEntry& entry) const {
    Arguments arguments;
    for (const auto& [flag, value] : entry.flags) arguments.set(flag, {beside(m_folder, flag, value)});
    return arguments;
  }

  GatedDeployment gate(const ScenarioEntry& entry) {
    const Arguments arguments = arguments_of(entry);
    const bool has_model = arguments.has("MODEL") || arguments.has("--from");
    refuse_if(has_model && !arguments.has("--device"), "it has a model, but no device",
              "add such as device = \"h100-sxm\"");
    refuse_if(!has_model && entry.files.empty(), "it has no model and no files", "add one of the two");
    std::optional<Claim> claim;
    std::optional<Deployment> deployment;
    std::optional<Machine> machine;
    if (has_model) deployment = claim.emplace(read_claim(arguments)).deployment({});
    if (arguments.has("--device")) machine = read_machine(arguments, arguments.text("--device"));
    GatedDeployment gated{entry.name};
    std::vector<IndicatorValue> values;
    if (deployment && (entry.files.empty() || entry.budgets[Indicator::fits]))
      values = estimated_values(*deployment);
    if (!entry.files.empty()) {
      std::erase_if(values, [](const IndicatorValue& value) { return value.indicator != Indicator::fits; });
      const Reconciliation files = reconcile(entry.files, claim, machine);
      const BoundRun now = bound_run_of(files, deployment, entry.flags, m_scenario.versions);
      values.insert(values.end(), now.observed.values.begin(), now.observed.values.end());
      gated.warnings = files.compared.warnings;
      check_floors(gated, files.compared);
      hold_against_baseline(gated, entry, now);
    }
    check_budgets(gated, values, entry.budgets);
    refuse_if(gated.checks.empty() && (!m_saves || entry.files.empty()), "there is nothing to check",
              "give it a budget, or files and a baseline");
    return gated;
  }

  void hold_against_baseline(GatedDeployment& gated, const ScenarioEntry& entry, const BoundRun& now) {
    if (m_saves) {
      m_baseline[entry.name] = now;
    } else if (const auto before = m_baseline.find(entry.name); before != m_baseline.end()) {
      check_against(gated, now, before->second, with_tolerance(entry.tolerances, m_arguments));
    } else if (m_scenario.baseline) {
      gated.checks.push_back({.name = "no_baseline",
                              .against = GateCheck::Against::baseline,
                              .detail = "The baseline has no deployment of this name. Save it again."});
    }
  }

  const Arguments& m_arguments;
  fs::path m_folder;
  bool m_saves = m_arguments.has("--save-baseline");
  Scenario m_scenario;
  Baseline m_baseline;
};

Outcome run_check(const Arguments& arguments) {
  const std::vector<std::string> names = arguments.all("FILE");
  const std::vector<fs::path> paths(names.begin(), names.end());
  refuse_if(paths.size() > 2, fmt::format("{} files were given", paths.size()),
            "give a scenario, or a profile from before and one from after");
  require_apart(arguments, {"--junit", "--prometheus", "--out"}, files_among(paths));
  const auto [gated, title] = paths.size() == 1 ? ScenarioRunner(paths.front(), arguments).run()
                                                : std::pair(std::vector{compare_profiles(paths, arguments)},
                                                            std::string("Two profiles"));
  if (arguments.has("--junit")) write_atomically(arguments.text("--junit"), junit_of(gated));
  if (arguments.has("--prometheus")) write_atomically(arguments.text("--prometheus"), prometheus_of(gated));
  return {check_report(gated, title), breaches_in(gated) > 0};
}

}  // namespace

Command check_command() {
  return {.name = "check",
          .summary = "Hold measurements to budgets and to a baseline, or one profile to another",
          .parameters = {{"FILE", "", "A scenario in TOML; or a profile from before and one from after",
                          Parameter::Arity::one_or_more},
                         {"--baseline", "FILE", "In place of the scenario's"},
                         {"--save-baseline", "",
                          "Write the baseline from these measurements, if they keep their budgets",
                          Parameter::Arity::no_value},
                         {"--software", "NAME=VERSION",
                          "A version that the files do not state; repeat it for each",
                          Parameter::Arity::any_number},
                         {"--tolerance", "SHARE",
                          "By which anything may be worse than before (default: 5%; counts 2%)"},
                         {"--junit", "FILE", "Also write JUnit XML"},
                         {"--prometheus", "FILE", "Also write Prometheus text"}},
          .examples = {"check examples/scenario.toml --junit check.xml",
                       "check examples/trace.json examples/trace.json"},
          .run = run_check};
}

}  // namespace tierline::cli
