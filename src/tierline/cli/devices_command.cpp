#include "tierline/cli/commands.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/report/device_report.hpp"

namespace tierline::cli {
namespace {

Outcome run_devices(const Arguments& arguments) {
  if (!arguments.has("DEVICE")) {
    if (arguments.has("--set") || arguments.has("--toml")) {
      throw InputError("--set and --toml need a device", "name one, as in: tierline devices h100-sxm --toml");
    }
    return {catalogue_report(catalogue())};
  }
  if (!arguments.has("--toml")) return {device_report(read_machine(arguments, arguments.text("DEVICE")))};
  if (arguments.has("--set") || arguments.has("--format")) {
    throw InputError("--toml prints the device file as it is",
                     "leave out --set and --format, and edit the copy");
  }
  return {find_device_file(arguments.text("DEVICE")).text};
}

}  // namespace

Command devices_command() {
  return {
      .name = "devices",
      .summary = "What a device offers, tier by tier; without one, list the catalogue",
      .parameters = {{"DEVICE", "", device_flag().help},
                     set_flag(),
                     {"--toml", "", "Print its device file, to copy and edit", Parameter::Arity::no_value}},
      .examples = {"devices", "devices h100-sxm", "devices h100-sxm --toml --out my-gpu.toml"},
      .run = run_devices};
}

}  // namespace tierline::cli
