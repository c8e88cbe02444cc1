#include "tierline/diagnose/measured_device.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/diagnose/hardware_findings.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/machine/device_text.hpp"

namespace tierline {
namespace {

DeviceText text_from(Tool tool) {
  return DeviceText(fmt::format("Written by `tierline inspect` from the output of {}.", name_of(tool)));
}

std::string queried_file(const QueriedDevice& queried, const Machine* known) {
  const DeviceHints& device = queried.device;
  DeviceText file = text_from(Tool::device_query);
  const auto reported = [&](const char* key, const auto& value) {
    file.figure(key, value, "deviceQuery", Confidence::one_source);
  };
  file.text("extends", known != nullptr ? known->product : "nvidia-gpu");
  file.text("name", device.name);
  if (known == nullptr) {
    refuse_if(!queried.bandwidth || !queried.cores || !queried.clock_mhz || !device.units,
              "this deviceQuery does not print the clocks, cores and bus of " + device.name,
              "name the nearest built-in device with --device, or run `tierline probe`");
    file.text("note",
              "deviceQuery does not give the rates of tensor cores, so floors for arithmetic may be far too "
              "high. Add them under [peak].");
    file.count("devices_per_host", 1);
  }
  file.table("chip");
  reported("units", device.units);
  reported("compute_capability",
           device.architecture.empty() ? std::nullopt : std::optional(device.architecture));
  if (known == nullptr) {
    reported("clock_mhz", queried.clock_mhz);
    const double cores = static_cast<double>(queried.cores.value_or(0));
    file.table("peak");
    file.figure("fp32",
                std::optional(FlopRate{2e6 * cores * static_cast<double>(queried.clock_mhz.value_or(0))}),
                "cores x 2 x clock", Confidence::derived);
  }
  if (known == nullptr && !queried.is_integrated) {
    file.table("host_link");
    file.text("name", "PCIe");
  }
  file.table("l2");
  reported("capacity", queried.l2);
  file.table("memory");
  reported("capacity", device.memory);
  file.figure("bandwidth", queried.bandwidth, "2 x memory clock x bus width", Confidence::derived);
  return file.whole();
}

DeviceText extension_of(const Inspection& inspection) {
  const auto& machine = inspection.machine;
  if (!machine || std::ranges::count(catalogue(), machine->id, &Machine::id) == 0) {
    throw InputError("this output has rates, but not the device that they belong to",
                     "name the nearest built-in one with --device; `tierline devices` lists them");
  }
  DeviceText file = text_from(inspection.tool);
  file.text("extends", machine->id);
  return file;
}

std::string copied_file(const Inspection& inspection, const CopyLog& log) {
  DeviceText file = extension_of(inspection);
  const Machine machine = inspection.machine.value_or(Machine{});
  bool has_any = false;
  for (const Resource resource : {Resource::memory, Resource::link, Resource::host_link}) {
    const auto rate_of = [&](const CopyTest& test) {
      return resource_of(test, machine) == resource ? best_rate(test) : ByteRate{};
    };
    const CopyTest& best = *std::ranges::max_element(log.tests, {}, rate_of);
    if (rate_of(best).value == 0 || !machine.tiers[resource]) continue;
    has_any = true;
    file.table(name_of(resource));
    file.figure("measured_bandwidth", std::optional(rate_of(best)), "nvbandwidth, " + best.name,
                Confidence::measured);
  }
  refuse_if(!has_any, "no test here loads one link or memory of the device in one direction",
            "run nvbandwidth without -t");
  return file.whole();
}

/// A host's ranks share the work of crossing the network, each with its own adapter.
std::string collective_file(const Inspection& inspection, const CollectiveLog& log) {
  DeviceText file = extension_of(inspection);
  refuse_if(log.has_failed || log.ranks < 2,
            log.has_failed ? "the collectives gave wrong results" : "the log does not list two ranks",
            "give the whole log of a run that passed");
  const Resource link = link_of(log, inspection.machine.value_or(Machine{}));
  const Count in_host = link == Resource::network ? ceil_div(log.ranks, log.hosts) : 1;
  const CollectiveRow& best = fastest_row(log);
  const bool is_shared = log.tests[best.test] != "alltoall" && log.tests[best.test] != "sendrecv";
  if (link == Resource::network) file.count("devices_per_host", in_host);
  file.table(name_of(link));
  file.figure("measured_bandwidth",
              std::optional(best.bus_rate / static_cast<double>(is_shared ? in_host : 1)),
              fmt::format("nccl-tests, the bus bandwidth of {} ranks{}", log.ranks,
                          is_shared && in_host > 1 ? fmt::format(", over {} in a host", in_host) : ""),
              Confidence::measured);
  return file.whole();
}

}  // namespace

std::string device_file_of(const Inspection& inspection, Count index) {
  std::string text;
  if (const auto* query = std::get_if<DeviceQuery>(&inspection.subject)) {
    refuse_if(
        index >= std::ssize(query->devices),
        fmt::format("--index {}: the output has {}", index, count_of(std::ssize(query->devices), "device")),
        "count them from 0");
    const QueriedDevice& queried = query->devices[index];
    text = queried_file(queried,
                        inspection.machine ? &*inspection.machine : find_by_driver_name(queried.device.name));
  } else if (const auto* copies = std::get_if<CopyLog>(&inspection.subject)) {
    text = copied_file(inspection, *copies);
  } else if (const auto* collectives = std::get_if<CollectiveLog>(&inspection.subject)) {
    text = collective_file(inspection, *collectives);
  } else {
    throw InputError(fmt::format("--save: the output of {} describes no device", name_of(inspection.tool)),
                     "give that of deviceQuery, nvbandwidth or nccl-tests; or for the report, use --out");
  }
  read_device({"the device file", text});
  return text;
}

}  // namespace tierline
