// Nsight Compute's three forms of output.
#include <map>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/profile/ncu_launch.hpp"
#include "tierline/profile/readers.hpp"
#include "tierline/profile/table_reader.hpp"

namespace tierline {
namespace {

void add_launch(KernelProfile& profile, KernelMerger& merger, const NcuLaunch& launch) {
  KernelStats kernel = launch.finish();
  if (const auto time = kernel.counters[Counter::time]; time && kernel.launches == 1)
    profile.order.push_back({kernel.name, {*time}, as_unit<Traffic>(kernel.counters[Counter::dram_bytes])});
  merger.add(std::move(kernel));
}

/// The columns that say which launch a row is about.
class LaunchColumns {
 public:
  explicit LaunchColumns(const TableReader& table)
      : m_table(table),
        m_name(table.require({"kernelname", "functionname", "demangledname"})),
        m_id(table.find({"id"})),
        m_grid(table.find({"gridsize"})),
        m_block(table.find({"blocksize"})),
        m_invocations(table.find({"invocations"})),
        m_architecture(table.find({"cc"})),
        m_others{table.find({"processid"}), table.find({"kerneltime"}), table.find({"device"})} {}

  [[nodiscard]] TableReader::Column name() const { return m_name; }
  [[nodiscard]] bool has_ids() const { return m_id.has_value(); }

  [[nodiscard]] std::string key() const {
    std::string key = std::to_string(m_table.restarts()) + "\n";
    for (const auto column : {m_id, m_name, m_grid, m_block, m_others[0], m_others[1], m_others[2]})
      key.append(m_table.text(column)).append(1, '\n');
    return key;
  }

  NcuLaunch launch(DeviceHints& device) const {
    NcuLaunch launch(m_table.text(m_name), as_count(printed_number(m_table.text(m_invocations))).value_or(1));
    launch.add_shape(m_table.text(m_grid), m_table.text(m_block));
    if (const std::string_view cc = m_table.text(m_architecture); !cc.empty()) {
      // A spreadsheet makes 8 of 8.0.
      device.architecture = std::string(cc) + (cc.find_first_of(".,") == std::string_view::npos ? ".0" : "");
      std::ranges::replace(device.architecture, ',', '.');
    }
    return launch;
  }

 private:
  const TableReader& m_table;
  TableReader::Column m_name;
  TableReader::Column m_id;
  TableReader::Column m_grid;
  TableReader::Column m_block;
  TableReader::Column m_invocations;
  TableReader::Column m_architecture;
  std::array<TableReader::Column, 3> m_others;
};

class NcuTextReader {
 public:
  KernelProfile read(LineReader& lines) && {
    while (const auto line = lines.next()) within(lines.place(), [&] { add(trimmed(*line)); });
    end_launch();
    m_profile.kernels = std::move(m_merger).finish();
    return std::move(m_profile);
  }

 private:
  void add(std::string_view line) {
    const std::vector<std::string_view> words = words_of(line);
    if (starts_ncu_launch(line)) {
      start_launch(line);
    } else if (words.empty() || line.starts_with("---") || words[0] == "Section:" || line.starts_with("==")) {
      end_advice();
    } else if (words[0].size() == 3 && mentions("OPT INF WRN ERR", words[0])) {
      end_advice();
      m_advice = line;
    } else if (!m_advice.empty()) {
      for (const std::string_view word : words) m_advice.append(1, ' ').append(word);
    } else if (m_launch) {
      add_row(*m_launch, line, words);
    }
  }

  /// A name can have spaces, and a unit can be blank. A summary has the least and the most before the mean.
  void add_row(NcuLaunch& launch, std::string_view line, std::vector<std::string_view> words) {
    if (line.starts_with("device__attribute_display_name")) {
      launch.add_metric(words[0], "", trimmed(line.substr(words[0].size())), m_profile.device);
      return;
    }
    if (words.back().starts_with('{')) words.pop_back();
    const std::size_t values = m_is_summary ? 3 : 1;
    if (words.size() <= values) return;
    const std::string_view value = words.back();
    words.resize(words.size() - values);
    // A unit stands further from the name than its words do from each other, or it follows a metric's own
    // name.
    const std::string_view last = words.back();
    const bool stands_apart =
        words.size() > 1 && (last.begin() - words[words.size() - 2].end() > 1 || mentions(words[0], "__"));
    const bool has_unit =
        stands_apart || (words.size() > 1 && last == lower_case(last) && ncu_unit_factor(last));
    if (has_unit) words.pop_back();
    launch.add_metric({line.begin(), words.back().end()}, has_unit ? last : "", value, m_profile.device);
  }

  void start_launch(std::string_view line) {
    end_launch();
    auto invocations = number_after(line, ", Invocations");
    if (!invocations) invocations = number_before(line, " invocations");
    m_is_summary = invocations.has_value();
    std::string_view name = line;
    for (const char* marker : {", Context ", ", Block Size ", ", Device ", ", Invocations "})
      name = name.substr(0, name.rfind(marker));
    std::string_view shape;
    if (const std::size_t cross = name.rfind(")x("); cross != std::string_view::npos) {
      shape = name.substr(std::min(name.rfind('(', cross), cross));
      name.remove_suffix(shape.size());
    } else if (mentions(line, ", Context ")) {
      name = name.substr(0, name.rfind(", 20"));
    }
    m_launch.emplace(trimmed(name), as_count(invocations).value_or(1));
    m_launch->add_shape(shape, text_after(shape, ")x"));
    if (const auto words = words_of(text_after(line, ", CC ")); !words.empty())
      m_profile.device.architecture = words[0].substr(0, words[0].find(','));
  }

  void end_advice() {
    if (m_launch) m_launch->add_advice(m_advice);
    m_advice.clear();
  }

  void end_launch() {
    end_advice();
    if (m_launch) add_launch(m_profile, m_merger, *m_launch);
  }

  KernelProfile m_profile;
  KernelMerger m_merger;
  std::optional<NcuLaunch> m_launch;
  std::string m_advice;
  bool m_is_summary = false;
};

}  // namespace

bool starts_ncu_launch(std::string_view line) {
  return (mentions(line, ", Context ") && mentions(line, ", Stream ")) ||
         (mentions_any(line, {", Device ", ")x("}) && mentions_any(line, {", Invocations ", " invocations"}));
}

KernelProfile read_ncu_text(LineReader& lines) { return NcuTextReader().read(lines); }

// A spreadsheet may have put the rows in any order.
KernelProfile read_ncu_details(LineReader& lines, Warnings& warnings) {
  TableReader table(lines, warnings);
  const LaunchColumns columns(table);
  const auto section = table.find({"sectionname"});
  const auto metric = table.require({"metricname"});
  const auto unit = table.require({"metricunit"});
  const auto value = table.require({"metricvalue", "average"});
  const auto advice = table.find({"ruledescription"});
  KernelProfile profile;
  std::deque<NcuLaunch> launches;
  std::map<std::string, std::size_t> places;
  std::map<std::string, Count> repeats;
  while (table.next(metric)) {
    std::string key = columns.key();
    // Without ids, a metric that comes again is another launch's.
    if (!columns.has_ids() && !table.text(metric).empty()) {
      const Count earlier = repeats[key + std::string(table.text(section)).append(table.text(metric))]++;
      if (earlier > 0) key += std::to_string(earlier);
    }
    const auto [place, is_new] = places.try_emplace(key, launches.size());
    if (is_new) launches.push_back(columns.launch(profile.device));
    NcuLaunch& launch = launches[place->second];
    within(table.place(), [&] {
      launch.add_metric(table.text(metric), table.text(unit), table.text(value), profile.device);
    });
    if (!table.text(advice).empty()) launch.add_advice(table.text(advice));
  }
  KernelMerger merger;
  for (const NcuLaunch& launch : launches) add_launch(profile, merger, launch);
  profile.kernels = std::move(merger).finish();
  return profile;
}

KernelProfile read_ncu_raw(LineReader& lines, Warnings& warnings) {
  TableReader table(lines, warnings);
  const LaunchColumns columns(table);
  const std::vector<std::string>& header = table.header();
  std::vector<std::string> units(header.size());
  for (std::size_t i = 0; i < header.size(); ++i) units[i] = table.unit(i);
  KernelProfile profile;
  KernelMerger merger;
  while (table.next(columns.name())) {
    if (table.text(columns.name()).empty()) {
      for (std::size_t i = 0; i < header.size(); ++i) units[i] = table.text(i);
      continue;
    }
    NcuLaunch launch = columns.launch(profile.device);
    for (std::size_t i = 0; i < header.size(); ++i) {
      const std::string_view name = trimmed(std::string_view(header[i]).substr(0, header[i].find('[')));
      within(table.place(), [&] { launch.add_metric(name, units[i], table.text(i), profile.device); });
    }
    add_launch(profile, merger, launch);
  }
  profile.kernels = std::move(merger).finish();
  return profile;
}

}  // namespace tierline
