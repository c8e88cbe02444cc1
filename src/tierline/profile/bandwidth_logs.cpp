// What nccl-tests, nvbandwidth and deviceQuery print. Their gigabytes are decimal.
#include <charconv>
#include <set>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/json_cursor.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/profile/readers.hpp"

namespace tierline {
namespace {

/// These tools group no digits, and may print three decimals.
std::optional<double> plain_amount(std::string_view word) {
  const auto number = number_in({.text = word});
  return number && *number >= 0 && *number < 1e18 ? number : std::nullopt;
}

/// Releases differ in the columns between the type and the eight figures at the end.
std::optional<CollectiveRow> collective_row(std::string_view line) {
  constexpr std::size_t figures = 8;
  std::vector<std::string_view> words = words_of(line);
  const auto is_type = [](std::string_view word) {
    return word.starts_with("f8") || mentions_any(word, {"float", "int", "half", "double", "char"});
  };
  // Some add the time of day.
  while (!words.empty() && words.back().find_first_of(":-") != std::string_view::npos &&
         !plain_amount(words.back()))
    words.pop_back();
  const auto type = std::ranges::find_if(words, is_type);
  if (type - words.begin() < 2 || words.end() - type <= std::ptrdiff_t{figures}) return std::nullopt;
  const auto last = std::span(words).last(figures);
  const auto size = as_bytes(plain_amount(type[-2]));
  const auto time = plain_amount(last[0]);
  const auto rate = plain_amount(last[2]);
  if (!size || !time || !rate) return std::nullopt;
  // The old column is the largest error, which is never zero for floats.
  const auto is_wrong = [](std::string_view word) { return !mentions(word, "e-") && plain_amount(word) > 0; };
  return CollectiveRow{0, *size, {*time * 1e-6}, {*rate * 1e9}, is_wrong(last[3]) || is_wrong(last[7])};
}

/// "0: NVIDIA H20 (00000000:18:00)", perhaps with the host's name after that.
void add_copied_device(CopyLog& log, std::string_view entry) {
  const std::string_view name = text_after(entry, ": ");
  log.devices = std::max(log.devices, as_count(number_before(entry, ":")).value_or(0) + 1);
  if (log.device.name.empty()) log.device.name = trimmed(name.substr(0, name.find('(')));
}

void add_cell(CopyTest& test, std::string_view text) {
  if (const double value = plain_amount(text).value_or(0); value > 0)
    test.cells.push_back(value * (test.is_latency ? 1e-9 : 1e9));
}

CopyTest copy_test_named(std::string_view name) { return {std::string(name), mentions(name, "latency")}; }

void drop_waived(CopyLog& log) {
  std::erase_if(log.tests, [](const CopyTest& test) { return test.cells.empty(); });
}

void note_property(QueriedDevice& queried, std::string_view line, double& memory_mhz) {
  const auto after = [&](std::string_view label) { return number_after(line, label); };
  DeviceHints& device = queried.device;
  if (mentions(line, "Major/Minor version number:")) device.architecture = words_of(line).back();
  if (mentions(line, "Total amount of global memory:"))
    device.memory = as_bytes(number_before(line, " bytes)"));
  if (mentions(line, ") Multiprocessors")) {
    device.units = as_count(number_before(line, ") Multiprocessors"));
    queried.cores = as_count(after("/MP:"));
  }
  if (mentions_any(line, {"GPU Max Clock rate:", "GPU Clock rate:"}))
    queried.clock_mhz = as_count(after("rate:"));
  if (const auto clock = after("Memory Clock rate:")) memory_mhz = *clock;
  // Data moves on both edges of the clock.
  if (const auto bits = number_before(line, "-bit");
      bits && memory_mhz > 0 && mentions(line, "Memory Bus Width:"))
    queried.bandwidth = ByteRate{2 * memory_mhz * 1e6 * *bits / 8};
  if (const auto size = as_bytes(after("L2 Cache Size:"))) queried.l2 = size;
  if (mentions(line, "Integrated GPU sharing Host Memory:")) queried.is_integrated = mentions(line, "Yes");
}

}  // namespace

CollectiveLog read_nccl_tests(LineReader& lines) {
  CollectiveLog log;
  std::set<std::string> hosts;
  std::string name;
  bool starts_test = true;
  while (const auto line = lines.next()) {
    if (mentions(*line, "Collective test starting:")) name = text_before(words_of(*line).back(), "_perf");
    if (mentions(*line, "(elements)")) starts_test = true;
    log.has_failed |= mentions(*line, "Out of bounds values") && mentions(*line, "FAILED");
    if (const auto rank = as_count(number_after(*line, " Rank ")); rank && mentions(*line, " Pid ")) {
      log.ranks = std::max(log.ranks, *rank + 1);
      hosts.emplace(trimmed(text_before(text_after(*line, " on "), " device")));
      // NCCL's own lines, which name the host, can start in the middle of this one.
      if (!mentions(*line, " NCCL "))
        log.device.name = trimmed(text_after(text_after(*line, " device "), "]"));
    } else if (auto row = collective_row(*line)) {
      if (std::exchange(starts_test, false)) log.tests.push_back(std::exchange(name, {}));
      row->test = log.tests.size() - 1;
      log.has_failed |= row->is_wrong;
      log.rows.push_back(*row);
    }
  }
  log.hosts = std::ssize(hosts);
  return log;
}

// Each matrix starts with a row of column numbers. Where there are several, the last is their total.
CopyLog read_nvbandwidth_text(LineReader& lines) {
  CopyLog log;
  Count row = -1;
  while (const auto line = lines.next()) {
    const auto words = words_of(*line);
    if (words.empty()) continue;
    if (words[0] == "Device" && mentions(*line, ": ")) {
      add_copied_device(log, text_after(*line, "Device "));
    } else if (words[0] == "Running" && words.size() == 2) {
      log.tests.push_back(copy_test_named(words[1].substr(0, words[1].find('.'))));
    } else if (mentions_any(*line, {"(GB/s)", "(ns)"}) && !log.tests.empty()) {
      log.tests.back().cells.clear();
      row = 0;
    } else if (row < 0 || !plain_amount(words[0])) {
      row = -1;
    } else if (row++ > 0) {
      for (const std::string_view cell : std::span(words).subspan(1)) add_cell(log.tests.back(), cell);
    }
  }
  drop_waived(log);
  return log;
}

CopyLog read_nvbandwidth_json(LineReader& lines) {
  JsonCursor json(lines);
  CopyLog log;
  try {
    const JsonNode& all = member_of(json.read(), "nvbandwidth");
    for (const JsonNode& device : JsonChildren(member_of(all, "GPU Device list")))
      add_copied_device(log, device.text);
    for (const JsonNode& record : JsonChildren(member_of(all, "testcases"))) {
      CopyTest& test = log.tests.emplace_back(copy_test_named(member_of(record, "name").text));
      const JsonNode& matrix = member_of(record, "bandwidth_matrix");
      for (const JsonNode& cell : std::span(&matrix, matrix.size)) add_cell(test, cell.text);
    }
  } catch (const JsonCutOff&) {
    throw InputError(lines.name() + ": the JSON is cut off", "run nvbandwidth --json again");
  }
  drop_waived(log);
  return log;
}

bool starts_queried_device(std::string_view line) {
  return as_count(number_before(text_after(line, "Device "), ": \"")).has_value();
}

DeviceQuery read_device_query(LineReader& lines) {
  DeviceQuery query;
  double memory_mhz = 0;
  while (const auto line = lines.next()) {
    if (starts_queried_device(*line)) {
      query.devices.push_back({{.name = std::string(text_before(text_after(*line, ": \""), "\""))}});
      memory_mhz = 0;
    } else if (!query.devices.empty()) {
      note_property(query.devices.back(), *line, memory_mhz);
    }
  }
  std::erase_if(query.devices, [](const QueriedDevice& each) { return !each.device.memory; });
  return query;
}

}  // namespace tierline
