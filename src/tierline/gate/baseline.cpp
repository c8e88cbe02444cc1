#include "tierline/gate/baseline.hpp"

#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/file.hpp"
#include "tierline/io/json.hpp"
#include "tierline/io/sha256.hpp"
#include "tierline/reconcile/identity.hpp"

namespace tierline {
namespace {

constexpr Count baseline_version = 1;
constexpr const char* save_again = "restore it, or save it again with --save-baseline";

Json json_of(const BoundRun& run) {
  Json record{
      {"versions", run.observed.versions}, {"measurements", Json::array()}, {"kernels", Json::array()}};
  for (const Binding binding : every<Binding>)
    record[std::string(name_of(binding))] = {{"is", run.subject[binding]},
                                             {"sha256", sha256(run.subject[binding])}};
  for (const IndicatorValue& each : run.observed.values) {
    record["measurements"].push_back({{"indicator", name_of(each.indicator)},
                                      {"of", each.of},
                                      {"value", each.value},
                                      {"noise", each.noise},
                                      {"causes", each.causes}});
  }
  for (const KernelStats& kernel : run.observed.kernels) {
    Json& fields = record["kernels"].emplace_back(Json{{"name", kernel.name}, {"launches", kernel.launches}});
    for (const Counter counter : every<Counter>) {
      if (const auto value = kernel.counters[counter]) fields[std::string(name_of(counter))] = *value;
    }
  }
  return record;
}

double amount_in(const Json& value) {
  refuse_if(!value.is_number() || !(value >= 0 && value < 1e18), describe(value) + " is no amount",
            save_again);
  return value;
}

BoundRun bound_run_in(const Json& record) {
  BoundRun run{.observed = {.versions = record.at("versions")}};
  for (const Binding binding : every<Binding>) {
    const Json& bound = record.at(std::string(name_of(binding)));
    run.subject[binding] = bound.at("is");
    refuse_if(bound.at("sha256") != sha256(run.subject[binding]),
              fmt::format("its {} does not match its digest", name_of(binding)), save_again);
  }
  for (const Json& each : record.at("measurements")) {
    run.observed.values.push_back(
        {.indicator = parse_name<Indicator>(each.at("indicator").get<std::string>(), "indicator"),
         .of = each.at("of"),
         .value = amount_in(each.at("value")),
         .noise = amount_in(each.at("noise")),
         .causes = each.at("causes")});
  }
  for (const Json& each : record.at("kernels")) {
    KernelStats& kernel = run.observed.kernels.emplace_back(
        KernelStats{each.at("name"), static_cast<Count>(amount_in(each.at("launches")))});
    for (const Counter counter : every<Counter>) {
      if (const auto value = each.find(std::string(name_of(counter))); value != each.end())
        kernel.counters[counter] = amount_in(*value);
    }
  }
  return run;
}

}  // namespace

BoundRun bound_run_of(const Reconciliation& files, const std::optional<Deployment>& deployment,
                      const FlagValues& flags, const Versions& versions) {
  BoundRun run{.observed = observed_in(files)};
  for (const auto& [name, version] : versions) run.observed.versions[name] = version;
  std::set<std::string> devices;
  std::set<std::string> workload;
  for (const Inspection& inspection : files.inspections) devices.insert(inspection.device_name);
  if (deployment) {
    const Model& model = deployment->model;
    run.subject[Binding::model] =
        fmt::format("{:.3g} parameters in {} layers of width {}",
                    static_cast<double>(parameters_of(*deployment)), layer_count(model), model.hidden);
    devices = {deployment->machine.product};
  }
  devices.erase("");
  for (const auto& [flag, value] : flags) {
    // An engine's release is software, and may drift.
    if (flag == "--engine" && value.find('@') != std::string::npos) run.observed.versions["engine"] = value;
    if (flag != "MODEL" && flag != "--device" && flag != "--calibration")
      workload.insert(flag + " " +
                      lower_case(value.substr(0, flag == "--engine" ? value.find('@') : value.size())));
  }
  for (const Comparison& each : files.compared.comparisons) {
    for (const std::string flag : {"--weights", "--kv", "--tp", "--pp"}) {
      if (each.stated.contains(flag)) workload.insert(flag + " " + lower_case(each.stated.at(flag)));
    }
  }
  std::vector<std::string> software;
  for (const auto& [name, version] : run.observed.versions)
    software.push_back(fmt::format("{} {}", name, version));
  run.subject[Binding::device] = fmt::format("{}", fmt::join(devices, ", "));
  run.subject[Binding::workload] = fmt::format("{}", fmt::join(workload, " "));
  run.subject[Binding::software] = fmt::format("{}", fmt::join(software, ", "));
  return run;
}

Baseline read_baseline(const std::filesystem::path& path) {
  refuse_if(!path_exists(path), fmt::format("the baseline {} does not exist", path.string()),
            "make it with --save-baseline");
  const Json root = parse_json_object(read_document(path));
  return within(path.string(), [&] {
    refuse_if(!root.contains("baselines") || !root.value("format_version", Json()).is_number_integer(),
              "it is no baseline", "name a file that --save-baseline wrote, or a new one to write");
    refuse_if(root["format_version"] > baseline_version,
              fmt::format("its format_version is {}, and this release reads up to {}",
                          describe(root["format_version"]), baseline_version),
              "upgrade tierline");
    Baseline baseline;
    try {
      for (const auto& [name, record] : root["baselines"].items())
        baseline[name] = within(in_quotes(name), [&record = record] { return bound_run_in(record); });
    } catch (const Json::exception& error) {
      const std::string_view what = error.what();
      throw InputError(fmt::format("it is damaged: {}", what.substr(what.find("] ") + 2)), save_again);
    }
    return baseline;
  });
}

void save_baseline(const Baseline& baseline, const std::filesystem::path& path) {
  std::error_code absent;
  if (std::filesystem::is_regular_file(path, absent) && std::filesystem::file_size(path, absent) > 0) {
    const Document old = read_document(path);
    refuse_if(old.text.find("\"baselines\"") == std::string::npos,
              fmt::format("--save-baseline would replace {}, which is no baseline", path.string()),
              "name another file");
    if (const Json root = Json::parse(old.text, nullptr, false);
        root.is_object() && root.value("format_version", Json()) > baseline_version)
      read_baseline(path);
  }
  Json root{{"format_version", baseline_version}, {"baselines", Json::object()}};
  for (const auto& [name, run] : baseline) root["baselines"][name] = json_of(run);
  const std::string text = root.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
  refuse_if(std::ssize(text) > limits::file_bytes, "the baseline would be over the limit of 16 MiB",
            "split the scenario");
  write_atomically(path, text);
}

}  // namespace tierline
