#include "tierline/profile/table_reader.hpp"

#include <cctype>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

bool is_rule(std::string_view line) {
  return mentions_any(line, {"--", "-|", "-:|"}) && line.find_first_not_of("-|+: ") == std::string_view::npos;
}

/// As people add one in a spreadsheet.
bool is_total_row(const std::vector<std::string>& cells) {
  const auto first = std::ranges::find_if_not(cells, &std::string::empty);
  return first != cells.end() && first->size() <= 11 &&
         mentions(" total totals sum grandtotal ", " " + column_key(*first) + " ");
}

std::string_view second_line_of(LineReader& lines) {
  constexpr std::size_t two_lines = 16384;
  return text_before(text_after(lines.ahead(two_lines).substr(0, two_lines), "\n"), "\n");
}

std::vector<std::size_t> starts_of_dashes(std::string_view rule) {
  std::vector<std::size_t> starts;
  for (const std::string_view dashes : words_of(rule)) starts.push_back(dashes.data() - rule.data());
  return starts;
}

/// The last column, which holds a name, takes the rest of the line.
std::vector<std::string> cells_from(std::string_view line, const std::vector<std::size_t>& starts) {
  std::vector<std::string> cells;
  for (std::size_t i = 0; i < starts.size() && starts[i] < line.size(); ++i)
    cells.emplace_back(
        trimmed(line.substr(starts[i], i + 1 < starts.size() ? starts[i + 1] - starts[i] : line.size())));
  return cells;
}

std::vector<std::string> cells_between_bars(std::string_view line) {
  std::vector<std::string> cells;
  for (const std::string_view cell : split(text_after(line, "|"), '|')) cells.emplace_back(trimmed(cell));
  cells.pop_back();
  return cells;
}

}  // namespace

std::string column_key(std::string_view name) {
  std::string key = lower_case(name);
  std::erase_if(key, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return key;
}

TableReader::TableReader(LineReader& lines, std::vector<std::string>& warnings, Ending ending)
    : m_lines(&lines), m_warnings(&warnings), m_ending(ending), m_scanner(lines) {
  if (const std::string second(second_line_of(lines)); is_rule(second)) {
    m_syntax = mentions_any(second, {"|", "+"}) ? Syntax::markdown : Syntax::aligned;
    m_starts = starts_of_dashes(second);
    next_line(m_header);
    lines.next();
  } else {
    m_scanner.next(m_header);
  }
  m_numbers = TableNumbers(m_scanner.separator());
}

TableReader::Column TableReader::find(Markers keys) const {
  for (const std::string_view key : keys) {
    const auto found = std::ranges::find_if(m_header, [&](std::string_view name) {
      return column_key(name) == key || column_key(name.substr(0, name.find_first_of("(["))) == key;
    });
    if (found != m_header.end()) return found - m_header.begin();
  }
  return std::nullopt;
}

TableReader::Column TableReader::require(Markers keys) const {
  const Column column = find(keys);
  refuse_if(!column, fmt::format("{}: the table has no column {}", place(), in_quotes(*keys.begin())),
            "export it again, with all its columns");
  return column;
}

std::string TableReader::unit(Column column) const {
  const std::string_view name = column ? std::string_view(m_header[*column]) : "";
  const std::size_t start = name.find_first_of("([");
  if (start == std::string_view::npos) return "";
  return std::string(name.substr(start + 1, name.find_first_of(")]", start) - start - 1));
}

std::string TableReader::place() const { return m_lines->place(); }

bool TableReader::next_line(std::vector<std::string>& cells) {
  const auto line = m_lines->next();
  if (!line) return false;
  cells = m_syntax == Syntax::markdown ? cells_between_bars(*line) : cells_from(*line, m_starts);
  return true;
}

bool TableReader::is_at_end() {
  if (m_ending == Ending::next_header) return is_rule(second_line_of(*m_lines));
  if (m_ending == Ending::none) return false;
  constexpr std::size_t a_line = 1024;
  const std::string_view ahead = m_lines->ahead(a_line).substr(0, a_line);
  const std::string_view line = trimmed(ahead.substr(0, ahead.find('\n')));
  if (!line.empty()) return line.starts_with("Processing [");
  const std::size_t next = ahead.find_first_not_of(" \t\n\"|");
  return next == std::string_view::npos || !is_digit(ahead[next]);
}

bool TableReader::next_record() {
  if (is_at_end()) return false;
  if (m_syntax != Syntax::csv) return next_line(m_cells);
  try {
    return m_scanner.next(m_cells);
  } catch (const InputError&) {
    if (!m_lines->ahead(1).empty()) throw;
    m_warnings->push_back(fmt::format(
        "The file ends within a quote that opens on line {}; what comes before is read.", m_scanner.line()));
    return false;
  }
}

bool TableReader::next(Column needed) {
  while (next_record()) {
    m_restarts += m_cells == m_header ? 1 : 0;
    if (is_total_row(m_cells)) continue;
    if (m_cells.size() > std::max<std::size_t>(needed.value_or(0), m_header.size() > 1 ? 1 : 0) &&
        m_cells != m_header)
      return true;
    if (m_cells.size() > 2 && m_cells != m_header && m_lines->ahead(1).empty())
      m_warnings->emplace_back("The last row is cut off, and is left out.");
  }
  if (const auto assumption = m_numbers.assumption(m_lines->name());
      assumption && m_scanner.separator() != ',')
    m_warnings->push_back(*assumption);
  return false;
}

std::string_view TableReader::text(Column column) const {
  return column && *column < m_cells.size() ? std::string_view(m_cells[*column]) : "";
}

std::optional<Billionths> TableReader::exact(Column column, bool is_count) {
  std::string_view cell = text(column);
  const std::string key = column_key(cell);
  const bool is_blank = cell.find_first_not_of("-? ") == std::string_view::npos;
  if (is_blank || key == "none" || key == "na" || key == "nan" || cell.starts_with('[')) return std::nullopt;
  if (const std::string own = unit(column); !own.empty() && lower_case(cell).ends_with(lower_case(own)))
    cell = trimmed(cell.substr(0, cell.size() - own.size()));
  const auto value = within(place(), [&] { return m_numbers.read(cell, is_count, m_lines->line()); });
  if (value && *value >= 0) return value;
  throw InputError(
      fmt::format("{}: {} is {}, which is no {}", place(), in_quotes(m_header[column.value_or(0)]),
                  in_quotes(cell), is_count ? "count" : "amount"),
      "correct or remove the row");
}

std::optional<double> TableReader::number(Column column) {
  const auto value = exact(column);
  return value ? std::optional(static_cast<double>(*value) / billionths_in_one) : std::nullopt;
}

std::optional<Count> TableReader::count(Column column) {
  const auto value = exact(column, true);
  return value ? std::optional(within(place(), [&] { return narrow(*value / billionths_in_one); }))
               : std::nullopt;
}

}  // namespace tierline
