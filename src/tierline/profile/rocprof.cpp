// The tables of rocprof, rocprofv2, rocprofv3 and rocprofiler-compute.
#include <map>

#include "tierline/core/error.hpp"
#include "tierline/profile/readers.hpp"
#include "tierline/profile/table_reader.hpp"

namespace tierline {
namespace {

/// By column_key(), with the first channel's "tccea0" as "tccea".
using RocmValues = std::map<std::string, double, std::less<>>;

constexpr auto rocm_counters =
    make_names("fetchsize", "writesize", "tcceardreqsum", "tcceardreq32bsum", "tcceardreq128bsum",
               "tccbubblesum", "tcceawrreqsum", "tcceawrreq64bsum", "tcchitsum", "tccmisssum", "l2cachehit",
               "memunitbusy", "valubusy", "mfmautil", "sqldsbankconflict", "sqldsidxactive");

std::string rocm_key(std::string_view name) {
  std::string key = column_key(name);
  if (key.starts_with("tccea0")) key.erase(5, 1);
  return std::ranges::count(rocm_counters, key) > 0 ? key : "";
}

std::optional<double> rocm_value(const RocmValues& values, std::string_view key, double factor = 1) {
  const auto found = values.find(key);
  return found == values.end() ? std::nullopt : std::optional(found->second * factor);
}

/// What leaves L2, by the sizes of its requests as rocprof's own formulas have them. Chips whose counters are
/// named for a channel also read 128 bytes at a time, so without that count their reads stay unknown.
std::optional<double> bytes_past_l2(const RocmValues& values, bool reads_lines) {
  const auto of = [&](std::string_view key, double factor = 1) { return rocm_value(values, key, factor); };
  auto read = of("fetchsize", 1024);
  auto written = of("writesize", 1024);
  const auto lines = of("tcceardreq128bsum") ? of("tcceardreq128bsum") : of("tccbubblesum");
  if (const auto all = of("tcceardreqsum"), small = of("tcceardreq32bsum");
      all && small && (lines || !reads_lines))
    read = (64 * *all) - (32 * *small) + (64 * lines.value_or(0));
  if (const auto all = of("tcceawrreqsum"), large = of("tcceawrreq64bsum"); all && large)
    written = (32 * *all) + (32 * *large);
  return read && written ? std::optional(*read + *written) : std::nullopt;
}

struct Dispatch {
  KernelStats kernel;
  RocmValues values;
};

KernelStats with_counters(Dispatch dispatch, bool reads_lines) {
  using enum Counter;
  const auto of = [&](std::string_view key, double factor = 1) {
    return rocm_value(dispatch.values, key, factor);
  };
  KernelCounters& counters = dispatch.kernel.counters;
  counters[dram_bytes] = bytes_past_l2(dispatch.values, reads_lines);
  counters[l2_hit_rate] = of("l2cachehit", 0.01);
  if (const auto hits = of("tcchitsum"), misses = of("tccmisssum"); hits && misses && *hits + *misses > 0)
    counters[l2_hit_rate] = *hits / (*hits + *misses);
  counters[compute_share] = of("valubusy", 0.01);
  counters[tensor_share] = of("mfmautil", 0.01);
  // These count cycles.
  dispatch.kernel.joins_shared_ways = true;
  counters[shared_load_conflicts] = of("sqldsbankconflict");
  counters[shared_load_wavefronts] = of("sqldsidxactive");
  return std::move(dispatch.kernel);
}

std::string_view without_clone_mark(std::string_view name) {
  for (const std::string_view mark : {" [clone .kd]", ".kd"}) {
    if (name.ends_with(mark)) name.remove_suffix(mark.size());
  }
  return name;
}

/// A row for each dispatch, or for each of its counters.
class DispatchTable {
 public:
  using Column = TableReader::Column;

  explicit DispatchTable(TableReader& table) : m_table(table) {
    for (std::size_t i = 0; i < table.header().size(); ++i) {
      if (const std::string key = rocm_key(table.header()[i]); !key.empty()) m_counters.emplace_back(key, i);
      m_reads_lines |= column_key(table.header()[i]).starts_with("tccea0");
    }
  }

  /// Counters are collected with one kernel at a time, so only without them are the gaps real.
  [[nodiscard]] bool is_trace() const { return m_start && m_table.find({"kind"}); }

  DeviceTrace read_trace(Warnings& warnings) {
    Count untimed = 0;
    DeviceTrace trace;
    NameTable agents;
    NameTable queues;
    while (next()) {
      const auto times = span();
      untimed += times ? 0 : 1;
      if (!times) continue;
      const auto [start, end] = *times;
      const Count threads = size_of(m_block);
      trace.activities.push_back(
          {.start = start,
           .end = end,
           .name = trace.names.id_of(without_clone_mark(m_table.text(m_name))),
           .shape = shape_id(trace, {threads > 0 ? ceil_div(size_of(m_grid), threads) : 0, threads}),
           .stream = queues.id_of(m_table.text(m_queue)),
           .device = agents.id_of(m_table.text(m_agent))});
    }
    if (untimed > 0) warnings.push_back("Left out, for want of a time: " + count_of(untimed, "row") + ".");
    sort_activities(trace);
    return trace;
  }

  KernelProfile read_profile() {
    std::deque<Dispatch> dispatches;
    std::map<std::string, std::size_t> places;
    while (next()) {
      const std::string id = std::string(m_table.text(m_process)) + " " + std::string(m_table.text(m_id));
      const std::size_t place =
          m_counter ? places.try_emplace(id, dispatches.size()).first->second : dispatches.size();
      if (place == dispatches.size()) dispatches.push_back({kernel()});
      RocmValues& values = dispatches[place].values;
      for (const auto& [key, column] : m_counters) {
        if (const auto value = m_table.number(column)) values[key] = *value;
      }
      m_reads_lines |= column_key(m_table.text(m_counter)).starts_with("tccea0");
      if (const std::string key = rocm_key(m_table.text(m_counter)); !key.empty())
        values[key] += m_table.number(m_value).value_or(0);
    }
    KernelMerger merger;
    for (Dispatch& dispatch : dispatches) merger.add(with_counters(std::move(dispatch), m_reads_lines));
    return {std::move(merger).finish()};
  }

 private:
  bool next() { return m_table.next(std::max({m_name, m_end, m_value})); }

  /// Timestamps are too large to subtract as doubles.
  std::optional<std::pair<Nanoseconds, Nanoseconds>> span() {
    const auto start = m_table.count(m_start);
    const auto end = m_table.count(m_end);
    if (!start || !end) return std::nullopt;
    refuse_if(*end < *start, m_table.place() + ": a kernel ends before it starts",
              "correct or remove the row");
    refuse_if(mentions_any(m_table.text(m_start), {"E+", "e+"}),
              m_table.place() + ": a spreadsheet has rounded the timestamps",
              "give the file that rocprof wrote");
    return std::pair(*start, *end);
  }

  /// In threads, even of a grid.
  Count size_of(const std::array<Column, 3>& sides) {
    double size = sides[0] ? 1 : 0;
    for (const Column side : sides) size *= static_cast<double>(m_table.count(side).value_or(1));
    return as_count(size).value_or(0);
  }

  KernelStats kernel() {
    using enum Counter;
    KernelStats kernel{std::string(without_clone_mark(m_table.text(m_name)))};
    KernelCounters& counters = kernel.counters;
    if (const auto times = span()) counters[time] = as_seconds(times->second - times->first).value;
    if (const Count size = size_of(m_block); size > 0) {
      counters[threads] = size;
      counters[blocks] = ceil_div(size_of(m_grid), size);
    }
    counters[registers] = m_table.count(m_registers);
    counters[static_shared] = m_table.count(m_shared);
    counters[scratch] = m_table.count(m_scratch);
    return kernel;
  }

  TableReader& m_table;
  Column m_name = m_table.require({"kernelname"});
  Column m_id = m_table.find({"dispatchid", "index", "correlationid"});
  Column m_process = m_table.find({"processid", "pid"});
  Column m_agent = m_table.find({"agentid", "gpuid"});
  Column m_queue = m_table.find({"queueid"});
  Column m_start = m_table.find({"starttimestamp", "beginns"});
  Column m_end = m_table.find({"endtimestamp", "endns"});
  std::array<Column, 3> m_grid{m_table.find({"gridsizex", "gridsize", "grd"}), m_table.find({"gridsizey"}),
                               m_table.find({"gridsizez"})};
  std::array<Column, 3> m_block{m_table.find({"workgroupsizex", "workgroupsize", "wgr"}),
                                m_table.find({"workgroupsizey"}), m_table.find({"workgroupsizez"})};
  Column m_registers = m_table.find({"archvgpr", "vgprcount", "vgpr"});
  Column m_shared = m_table.find({"ldsperworkgroup", "ldsblocksize", "lds"});
  Column m_scratch = m_table.find({"scratchperworkitem", "scratchsize", "scr"});
  Column m_counter = m_table.find({"countername"});
  Column m_value = m_table.find({"countervalue"});
  std::vector<std::pair<std::string, std::size_t>> m_counters;
  bool m_reads_lines = false;
};

/// rocprof writes tables of calls, copies and domains under the same header.
bool names_no_kernel(std::string_view name) {
  const bool is_call =
      name.starts_with("hip") && name.size() > 3 && name[3] >= 'A' && name[3] <= 'Z' && !mentions(name, "(");
  return is_call || name.starts_with("hsa_") || name.starts_with("MEMORY_COPY") ||
         name.starts_with("CopyHostTo") || name.ends_with("_API") || name == "KERNEL_DISPATCH";
}

KernelProfile read_statistics(TableReader& table) {
  const auto name = table.require({"name"});
  const auto calls = table.require({"calls"});
  const auto total = table.require({"totaldurationns"});
  KernelMerger merger;
  while (table.next(total)) {
    KernelStats kernel{std::string(without_clone_mark(table.text(name))), table.count(calls).value_or(1)};
    refuse_if(names_no_kernel(kernel.name),
              table.place() + ": this table has the host's calls or copies, not kernels",
              "give results.stats.csv, or the file that ends in kernel_stats.csv");
    if (kernel.name.empty()) continue;
    if (const auto time = table.count(total)) kernel.counters[Counter::time] = as_seconds(*time).value;
    merger.add(std::move(kernel));
  }
  return {std::move(merger).finish()};
}

}  // namespace

Recording read_rocprof(LineReader& lines, Warnings& warnings) {
  TableReader table(lines, warnings);
  if (!table.find({"kernelname"})) return read_statistics(table);
  DispatchTable dispatches(table);
  if (dispatches.is_trace()) return dispatches.read_trace(warnings);
  return dispatches.read_profile();
}

}  // namespace tierline
