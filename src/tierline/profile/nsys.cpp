// The tables of `nsys stats`.
#include <set>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/profile/readers.hpp"
#include "tierline/profile/table_reader.hpp"

namespace tierline {
namespace {

/// Older releases name no unit, and mean nanoseconds.
Count nanoseconds_in_unit(const TableReader& table, TableReader::Column column) {
  const std::string unit = lower_case(table.unit(column));
  if (unit.empty() || unit.starts_with('n')) return 1;
  if (unit.starts_with('u') || unit.starts_with("\u03BC") || unit.starts_with("\u00B5")) return 1000;
  if (unit.starts_with("ms")) return 1'000'000;
  refuse_if(!unit.starts_with('s'), fmt::format("{}: {} is no unit of time", table.place(), in_quotes(unit)),
            "export the table again with --timeunit nsec");
  return billionths_in_one;
}

std::optional<Nanoseconds> time_in(TableReader& table, TableReader::Column column) {
  const Count unit = nanoseconds_in_unit(table, column);
  const auto value = table.exact(column, unit == 1);
  if (!value) return std::nullopt;
  // Half the range, so that a start and a duration add up.
  return within(table.place(),
                [&] { return narrow(WideCount{2} * narrow(*value / (billionths_in_one / unit))) / 2; });
}

/// Sizes are decimal unless they say otherwise.
Count bytes_in(TableReader& table, TableReader::Column column) {
  const std::string unit = lower_case(table.unit(column));
  const std::size_t power = unit.empty() ? 0 : std::string_view("kmg").find(unit[0]) + 1;
  return as_bytes(table.number(column), std::pow(mentions(unit, "i") ? 1024 : 1000, power))
      .value_or(Bytes{})
      .value;
}

Count product_of_columns(TableReader& table, std::span<const TableReader::Column> columns) {
  double product = 1;
  for (const auto column : columns) product *= static_cast<double>(table.count(column).value_or(0));
  return as_count(product).value_or(0);
}

bool is_memory_operation(std::string_view name) { return name.starts_with("[CUDA "); }

/// Of kernels, of copies, or of both.
void read_summary(TableReader& table, KernelProfile& profile, KernelMerger& merger) {
  const auto time = table.require({"totaltime"});
  const auto instances = table.require({"instances", "count", "operations"});
  const auto name = table.require({"name", "operation"});
  const auto category = table.find({"category"});
  while (table.next(name)) {
    if (table.text(category) == "CUDA_API") continue;
    const auto total = time_in(table, time);
    if (!is_memory_operation(table.text(name))) {
      KernelStats kernel{std::string(table.text(name)), table.count(instances).value_or(1)};
      if (total) kernel.counters[Counter::time] = as_seconds(*total).value;
      merger.add(std::move(kernel));
    } else if (total && kind_of_copy(table.text(name)) == Activity::Kind::host_copy) {
      profile.host_copies = profile.host_copies.value_or(Seconds{}) + as_seconds(*total);
    }
  }
}

DeviceTrace read_gpu_trace(TableReader& table, Warnings& warnings) {
  const auto start = table.require({"start"});
  const auto duration = table.require({"duration"});
  const auto name = table.require({"name"});
  const std::array grid{table.find({"grdx"}), table.find({"grdy"}), table.find({"grdz"})};
  const std::array block{table.find({"blkx"}), table.find({"blky"}), table.find({"blkz"})};
  const auto registers = table.find({"regtrd"});
  const auto bytes = table.find({"bytes"});
  const auto source = table.find({"srcmemkd"});
  const auto target = table.find({"dstmemkd"});
  const auto device = table.find({"device"});
  const auto stream = table.find({"strm"});
  DeviceTrace trace;
  NameTable devices;
  NameTable streams;
  Count untimed = 0;
  while (table.next(name)) {
    const auto begins = time_in(table, start);
    const auto lasts = time_in(table, duration);
    if (!begins || !lasts) {
      ++untimed;
      continue;
    }
    std::string label(table.text(name));
    const bool is_copy = is_memory_operation(label);
    Activity activity{.start = *begins,
                      .end = *begins + *lasts,
                      .stream = streams.id_of(table.text(stream)),
                      .device = devices.id_of(table.text(device)),
                      .kind = is_copy ? kind_of_copy(label) : Activity::Kind::kernel};
    if (is_copy && (table.text(source) == "Pageable" || table.text(target) == "Pageable"))
      label += " Pageable";
    activity.name = trace.names.id_of(label);
    // Shared memory is printed too coarsely to work out an occupancy from.
    activity.shape = shape_id(trace, {.blocks = product_of_columns(table, grid),
                                      .threads = product_of_columns(table, block),
                                      .registers = table.count(registers).value_or(0),
                                      .bytes = bytes_in(table, bytes)});
    trace.activities.push_back(activity);
    trace.devices[activity.device].name = table.text(device).substr(0, table.text(device).rfind(" ("));
  }
  if (untimed > 0)
    warnings.push_back(
        fmt::format("The totals leave out {} without a start or a duration.", count_of(untimed, "row")));
  sort_activities(trace);
  return trace;
}

}  // namespace

bool starts_nsys_table(std::string_view keys) {
  if (mentions(keys, "duration") && mentions(keys, "grdx") && mentions(keys, "start")) return true;
  // Those of NVTX, MPI and graphics look alike.
  if (mentions_any(keys, {"source", "range", "style"})) return false;
  return keys.starts_with("time") && mentions(keys, "totaltime") &&
         (keys.ends_with("operation") ||
          (mentions_any(keys, {"instances", "operations"}) && keys.ends_with("name")));
}

// One output can hold many reports. A trace says all that the summaries do, and the first summary of a kind
// all that later ones do.
Recording read_nsys(LineReader& lines, Warnings& warnings) {
  KernelProfile profile;
  std::set<std::vector<std::string>> headers;
  while (const auto line = lines.next()) {
    if (!starts_nsys_table(column_key(*line))) continue;
    lines.put_back();
    TableReader table(lines, warnings, TableReader::Ending::empty_line);
    if (table.find({"grdx"})) return read_gpu_trace(table, warnings);
    if (!headers.insert(table.header()).second) {
      warnings.emplace_back("The file has the summaries of several runs; only the first is read.");
      break;
    }
    KernelProfile own;
    KernelMerger merger;
    read_summary(table, own, merger);
    if (profile.kernels.empty()) profile.kernels = std::move(merger).finish();
    if (!profile.host_copies) profile.host_copies = own.host_copies;
  }
  return profile;
}

}  // namespace tierline
