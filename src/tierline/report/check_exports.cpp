// A gate's result for CI servers and for monitors.
#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/report/check_report.hpp"
#include "tierline/report/markup.hpp"

namespace tierline {
namespace {

std::string label_value(std::string_view text) {
  std::string value = "\"";
  for (const char letter : printable(text))
    value.append(letter == '"' || letter == '\\' ? 1 : 0, '\\').append(1, letter);
  return value + "\"";
}

}  // namespace

std::string junit_of(std::span<const GatedDeployment> deployments) {
  std::string suites;
  std::size_t tests = 0;
  for (const GatedDeployment& gated : deployments) {
    const std::string name = markup_text(gated.name);
    suites += fmt::format("  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\">\n", name,
                          gated.checks.size(), breaches_in({&gated, 1}));
    for (const GateCheck& check : gated.checks) {
      suites += fmt::format(R"(    <testcase classname="{}" name="{}")", name,
                            markup_text(fmt::format("{} against the {}{}", check.name, name_of(check.against),
                                                    check.of.empty() ? "" : " (" + check.of + ")")));
      suites += check.passes ? "/>\n"
                             : fmt::format("><failure message=\"{0}\">{0}</failure></testcase>\n",
                                           markup_text(check.detail));
    }
    if (!gated.drifts.empty())
      suites += fmt::format("    <system-out>The baseline is stale: {}.</system-out>\n",
                            markup_text(list_of(gated.drifts, "and")));
    suites += "  </testsuite>\n";
    tests += gated.checks.size();
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"tierline check\" tests=\"{}\" "
      "failures=\"{}\">\n{}</testsuites>\n",
      tests, breaches_in(deployments), suites);
}

// The samples of a family must stand together, and each once.
std::string prometheus_of(std::span<const GatedDeployment> deployments) {
  struct Family {
    std::string help;
    std::map<std::string, double> samples;
  };
  std::map<std::string, Family> families;
  const auto add = [&](const std::string& name, std::string help, const std::string& labels, double value) {
    families[name].help = std::move(help);
    families[name].samples[labels] = value;
  };
  for (const GatedDeployment& gated : deployments) {
    const std::string deployment = "deployment=" + label_value(gated.name);
    add("baseline_stale", "1 if the baseline was made with other versions.", deployment,
        gated.drifts.empty() ? 0 : 1);
    for (const GateCheck& check : gated.checks) {
      const std::string source = fmt::format("{},source={}", deployment, label_value(check.of));
      add("check_passed", "1 if the check passed.",
          fmt::format(R"({},check="{}",against="{}")", source, check.name, name_of(check.against)),
          check.passes ? 1 : 0);
      if (!check.indicator || !check.value) continue;
      const IndicatorUnit unit = unit_of(*check.indicator);
      add(unit < IndicatorUnit::count ? fmt::format("{}_{}", check.name, name_of(unit)) : check.name,
          "Measured, unless its source is an estimate.", source, *check.value);
    }
  }
  std::string text;
  for (const auto& [name, family] : families) {
    text += fmt::format("# HELP tierline_{0} {1}\n# TYPE tierline_{0} gauge\n", name, family.help);
    for (const auto& [labels, value] : family.samples)
      text += fmt::format("tierline_{}{{{}}} {}\n", name, labels, value);
  }
  return text;
}

}  // namespace tierline
