#include "tierline/io/cell_values.hpp"

#include <algorithm>
#include <chrono>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

namespace chrono = std::chrono;

/// Takes a value apart from the left. A step that fails spoils the whole, so that only the end needs a check.
struct ValueCursor {
  std::string_view rest;
  bool is_sound = true;

  [[nodiscard]] bool is_done() const { return is_sound && rest.empty(); }

  bool take(std::string_view start) {
    if (!rest.starts_with(start)) return false;
    rest.remove_prefix(start.size());
    return true;
  }

  template <class... Text>
  bool take_any(const Text*... starts) {
    return (take(starts) || ...);
  }

  void require(bool is_right) { is_sound = is_sound && is_right; }

  int sign() {
    if (take("-")) return -1;
    take("+");
    return 1;
  }

  std::string_view digits(std::size_t most = std::string_view::npos) {
    const std::string_view start = rest.substr(0, most);
    const std::string_view found(start.begin(), std::ranges::find_if_not(start, is_digit));
    rest.remove_prefix(found.size());
    return found;
  }

  int integer(std::size_t fewest_digits, std::size_t most_digits, int most) {
    const std::string_view found = digits(most_digits);
    int value = 0;
    for (const char digit : found) value = (value * 10) + (digit - '0');
    require(found.size() >= fewest_digits && value <= most);
    return value;
  }
};

/// `whole`.`fraction` times 10^exponent, less what is under a billionth. Nothing from 10^24 on.
std::optional<Billionths> billionths_of(std::string_view whole, std::string_view fraction, int exponent) {
  constexpr Billionths too_large =
      Billionths{billionths_in_one} * billionths_in_one * billionths_in_one * 1'000'000;
  Billionths value = 0;
  for (Count i = 0; i < std::ssize(whole) + exponent + 9; ++i) {
    const Count past_point = i - std::ssize(whole);
    value *= 10;
    if (past_point < std::ssize(fraction)) value += (past_point < 0 ? whole[i] : fraction[past_point]) - '0';
    if (value >= too_large) return std::nullopt;
  }
  return value;
}

/// With `mark` before the fraction. The other mark, a space or the like may group digits in threes.
std::optional<Billionths> parse_with_mark(std::string_view text, char mark, bool is_count) {
  ValueCursor cursor{text};
  const int sign = cursor.sign();
  std::string whole(cursor.digits());
  const bool may_group = !whole.empty() && whole.size() <= 3 && whole.front() != '0';
  while (may_group && cursor.take_any(mark == '.' ? "," : ".", " ", "\u202F", "'", "’", "_")) {
    const std::string_view group = cursor.digits();
    cursor.require(group.size() == 3);
    whole += group;
  }
  const std::string_view fraction = cursor.take({&mark, 1}) ? cursor.digits() : "";
  int exponent = 0;
  if (cursor.take_any("e", "E")) {
    exponent = cursor.sign();
    exponent *= cursor.integer(1, 3, 999);
  }
  if (!cursor.is_done() || (whole.empty() && fraction.empty())) return std::nullopt;
  const auto value = billionths_of(whole, fraction, exponent);
  if (!value || (is_count && *value % billionths_in_one != 0)) return std::nullopt;
  return sign * *value;
}

/// By its English name in lower case, whole or in three letters. Zero if there is none.
int take_month_name(ValueCursor& cursor) {
  int month = 0;
  for (const std::string_view name : {"january", "february", "march", "april", "may", "june", "july",
                                      "august", "september", "october", "november", "december"}) {
    ++month;
    if (cursor.take(name) || cursor.take(name.substr(0, 3))) return month;
  }
  return 0;
}

/// Of text in lower case.
chrono::year_month_day take_date(ValueCursor& cursor) {
  const auto take_year = [&] { return chrono::year(cursor.integer(4, 4, 9999)); };
  cursor.take_any("mon, ", "tue, ", "wed, ", "thu, ", "fri, ", "sat, ", "sun, ");
  if (ValueCursor(cursor).digits().size() == 4) {
    const chrono::year year = take_year();
    cursor.require(cursor.take_any("-", "/", "."));
    const int month = cursor.integer(1, 2, 12);
    cursor.require(cursor.take_any("-", "/", "."));
    return year / month / cursor.integer(1, 2, 31);
  }
  int month = take_month_name(cursor);
  cursor.take(" ");
  const int day = cursor.integer(1, 2, 31);
  if (month == 0 && cursor.take(".")) {  // only those who put the day first write points
    month = cursor.integer(1, 2, 12);
  } else if (month == 0 && cursor.take_any(" ", "-")) {
    month = take_month_name(cursor);
  }
  cursor.require(cursor.take_any(", ", " ", "-", "."));
  return take_year() / month / day;
}

const char* mark_name(char mark) { return mark == '.' ? "point" : "comma"; }

constexpr const char* plain_numbers_remedy =
    "save the file with commas between cells, decimal points and no grouping of digits";

}  // namespace

std::optional<DateTime> parse_date_time(std::string_view text) {
  if (text.find(':') == std::string_view::npos) return std::nullopt;
  const std::string lower = lower_case(text);
  ValueCursor cursor{lower};
  const chrono::year_month_day date = take_date(cursor);
  cursor.take(",");
  cursor.require(date.ok() && cursor.take_any(" ", "t"));
  Count hour = cursor.integer(1, 2, 23);
  cursor.require(cursor.take(":"));
  Count seconds = Count{cursor.integer(2, 2, 59)} * 60;
  std::string_view fraction;
  if (cursor.take(":")) {
    seconds += cursor.integer(2, 2, 60);  // 60 is a leap second
    if (cursor.take_any(".", ",")) fraction = cursor.digits();
  }
  cursor.take(" ");
  if (const bool is_late = cursor.take("pm"); is_late || cursor.take("am")) {
    cursor.require(hour >= 1 && hour <= 12);
    hour = (hour % 12) + (is_late ? 12 : 0);
  }
  seconds += hour * 3600;
  cursor.take(" ");
  const bool has_zone = !cursor.rest.empty();
  cursor.take_any("z", "utc", "gmt");
  if (cursor.rest.starts_with('+') || cursor.rest.starts_with('-')) {
    const Count sign = cursor.sign();
    seconds -= sign * cursor.integer(2, 2, 23) * 3600;
    if (cursor.take(":") || !cursor.rest.empty()) seconds -= sign * cursor.integer(2, 2, 59) * 60;
  }
  if (!cursor.is_done()) return std::nullopt;
  seconds += chrono::sys_seconds(chrono::sys_days(date)).time_since_epoch().count();
  return DateTime{(Billionths{seconds} * billionths_in_one) + billionths_of("", fraction, 0).value_or(0),
                  has_zone};
}

TableNumbers::TableNumbers(std::optional<char> separator) : m_separator(separator) {}

std::optional<Billionths> TableNumbers::read(std::string_view text, bool is_count, Count line) {
  const auto by_point = parse_with_mark(text, '.', is_count);
  const bool has_mark = std::ranges::any_of(text, [](char letter) { return letter == '.' || letter == ','; });
  if (!m_separator || !has_mark || (by_point && m_is_certain && m_mark == '.')) return by_point;
  const auto by_comma = parse_with_mark(text, ',', is_count);
  if (by_point == by_comma) return by_point;

  const bool is_certain = !by_point || !by_comma;
  char mark = by_point ? '.' : ',';
  if (!is_certain) {
    // Counts are more often grouped, and times more often have a fraction.
    const bool suggests_comma = m_separator != ',' && (*by_comma > *by_point) == is_count;
    mark = m_mark.value_or(suggests_comma ? ',' : '.');
  }
  if (m_mark && m_mark != mark) {
    throw InputError(
        fmt::format("{} needs a decimal {}, but {} on line {} was read with a decimal {}", in_quotes(text),
                    mark_name(mark), in_quotes(m_witness), m_witness_line, mark_name(*m_mark)),
        plain_numbers_remedy);
  }
  if (!m_mark || (is_certain && !m_is_certain)) {
    m_mark = mark;
    m_is_certain = is_certain;
    m_witness = text;
    m_witness_line = line;
  }
  return mark == '.' ? by_point : by_comma;
}

std::optional<std::string> TableNumbers::assumption(const std::string& file) const {
  if (!m_mark || m_is_certain) return std::nullopt;
  refuse_if(m_mark != (m_separator == ';' ? ',' : '.'),
            fmt::format("{}:{}: {} could have a fraction or grouped digits", file, m_witness_line,
                        in_quotes(m_witness)),
            plain_numbers_remedy);
  return fmt::format("The decimal mark is taken to be a {}, which decides what {} on line {} means.",
                     mark_name(*m_mark), in_quotes(m_witness), m_witness_line);
}

}  // namespace tierline
