#include "tierline/core/parse.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

/// An exact decimal, so that "1.1k" is refused and "989.4 TFLOP/s" is not rounded twice.
struct Decimal {
  WideCount digits = 0;
  Count denominator = 1;

  [[nodiscard]] bool is_whole() const { return digits % denominator == 0; }
  [[nodiscard]] Count whole() const { return narrow(digits / denominator); }
  [[nodiscard]] double real() const { return static_cast<double>(digits) / static_cast<double>(denominator); }
};

/// "1,5" and "0,125" are decimals in much of the world: a comma only groups in the form 12,345,678.
bool has_sound_commas(std::string_view number) {
  const auto groups = split(number.substr(0, number.find('.')), ',');
  if (groups.size() == 1) return number.find(',') == std::string_view::npos;
  return !groups[0].empty() && groups[0].size() <= 3 && groups[0][0] != '0' &&
         std::all_of(groups.begin() + 1, groups.end(), [](auto group) { return group.size() == 3; });
}

std::optional<Decimal> parse_decimal(std::string_view number) {
  const auto digits = std::ranges::count_if(number, is_digit);
  if (digits == 0 || std::ranges::count(number, '.') > 1 || !has_sound_commas(number)) return std::nullopt;
  Decimal decimal;
  bool past_point = false;
  for (const char letter : number) {
    past_point = past_point || letter == '.';
    if (!is_digit(letter)) continue;
    decimal.digits = narrow((decimal.digits * 10) + (letter - '0'));
    if (past_point) decimal.denominator = checked_multiply(decimal.denominator, 10);
  }
  return decimal;
}

using Units = std::initializer_list<std::pair<std::string_view, Count>>;

/// The number in `text` times its unit, which must be among the lower-case `units`.
std::optional<Decimal> parse_scaled(std::string_view text, Units units) {
  text = trimmed(text);
  const std::size_t end = std::min(text.find_first_not_of("0123456789.,_"), text.size());
  const std::string unit = lower_case(trimmed(text.substr(end)));
  const auto* found = std::ranges::find(units, unit, &Units::value_type::first);
  std::optional<Decimal> decimal = parse_decimal(text.substr(0, end));
  if (!decimal || found == units.end()) return std::nullopt;
  decimal->digits *= found->second;
  return decimal;
}

constexpr Count kilo = 1000;
constexpr Count mega = kilo * kilo;
constexpr Count giga = kilo * mega;
constexpr Count tera = kilo * giga;
constexpr Count peta = kilo * tera;
constexpr Count kibi = 1024;
constexpr Count mebi = kibi * kibi;
constexpr Count gibi = kibi * mebi;
constexpr Count tebi = kibi * gibi;

std::optional<Decimal> parse_bytes(std::string_view text) {
  return parse_scaled(text, {{"b", 1},
                             {"kb", kilo},
                             {"mb", mega},
                             {"gb", giga},
                             {"tb", tera},
                             {"pb", peta},
                             {"kib", kibi},
                             {"mib", mebi},
                             {"gib", gibi},
                             {"tib", tebi}});
}

/// `text` less the first of `suffixes` that it ends with in any case.
std::optional<std::string_view> without(std::string_view text,
                                        std::initializer_list<std::string_view> suffixes) {
  text = trimmed(text);
  for (const std::string_view suffix : suffixes) {
    if (lower_case(text).ends_with(suffix)) return text.substr(0, text.size() - suffix.size());
  }
  return std::nullopt;
}

[[noreturn]] void refuse(std::string_view text, std::string_view kind, std::string_view examples) {
  throw InputError(fmt::format("{} is not {}", in_quotes(text), kind),
                   fmt::format("write it like {}", examples));
}

}  // namespace

Count require_range(Count value, Count least, Count most) {
  if (value < least) {
    throw InputError(fmt::format("{} is too small", display(value)),
                     fmt::format("use {} or more", display(least)));
  }
  if (value > most) {
    throw InputError(fmt::format("{} is over the limit of {}", display(value), display(most)),
                     "use a smaller value");
  }
  return value;
}

Count parse_count(std::string_view text, Count least, Count most) {
  const bool is_negative = text.starts_with('-');
  const auto count = parse_scaled(text.substr(is_negative ? 1 : 0), {{"", 1}, {"k", kibi}, {"m", mebi}});
  // "1.000" is a thousand to some and one to others.
  const bool is_ambiguous = count && count->denominator == kilo && is_digit(trimmed(text).back());
  if (!count || !count->is_whole() || is_ambiguous) refuse(text, "a whole number", "32, 4096 or 32k");
  return require_range(is_negative ? -count->whole() : count->whole(), least, most);
}

Count parse_budget(std::string_view text) {
  constexpr double most = 1e18;
  const auto count = parse_scaled(text, {{"k", kilo}, {"m", mega}, {"b", giga}, {"g", giga}, {"t", tera}});
  if (!count && !trimmed(text).empty() && !is_digit(trimmed(text).back()))
    refuse(text, "a number of tokens", "15T, 300B or 1.4e12");
  const double value = count ? count->real() : parse_positive(text);
  if (value < 1 || value > most) refuse(text, "a number of tokens from 1 to 1e18", "15T, 300B or 1.4e12");
  return std::llround(value);
}

Bytes parse_size(std::string_view text) {
  const auto size = parse_bytes(text);
  if (!size || size->whole() == 0) refuse(text, "a size above zero", "24GiB or 24GB");
  return {size->whole()};
}

ByteRate parse_byte_rate(std::string_view text) {
  const std::string_view amount = without(text, {"/s", "ps"}).value_or("");
  const auto rate = parse_bytes(amount);
  if (!rate || rate->digits == 0) refuse(text, "a rate above zero", "3.35TB/s, 64GB/s or 400Gb/s");
  if (!amount.ends_with('b')) return {rate->real()};
  if (amount == lower_case(amount)) {
    throw InputError(fmt::format("{} could be bits or bytes", in_quotes(text)),
                     "write GB/s for bytes or Gb/s for bits");
  }
  return {rate->real() / 8};
}

FlopRate parse_flop_rate(std::string_view text) {
  const std::string_view amount = without(text, {"flop/s", "flops", "op/s", "ops"}).value_or("");
  const auto rate = parse_scaled(amount, {{"", 1}, {"m", mega}, {"g", giga}, {"t", tera}, {"p", peta}});
  if (!rate || rate->digits == 0) refuse(text, "an arithmetic rate above zero", "989.4TFLOP/s");
  return {rate->real()};
}

Count parse_picoseconds(std::string_view text) {
  const auto time = parse_scaled(text, {{"ns", kilo}, {"us", mega}, {"µs", mega}, {"ms", giga}, {"s", tera}});
  if (!time || time->whole() == 0) refuse(text, "a time above zero", "10ms, 800us or 250ns");
  return time->whole();
}

double parse_share(std::string_view text) {
  const auto percent = parse_scaled(text, {{"%", 1}, {"", 100}});
  if (!percent || percent->whole() >= 100) refuse(text, "a share from 0 to under 1", "0.1 or 10%");
  return percent->real() / 100;
}

double parse_positive(std::string_view text) {
  constexpr double widest = 1e15;
  std::string digits(trimmed(text));
  if (has_sound_commas(digits)) std::erase(digits, ',');
  const double value = whole_text_as<double>(digits).value_or(0);
  if (value > 1 / widest && value < widest) return value;
  refuse(text, "a number above zero", "0.25 or 1234.5");
}

double parse_fraction(std::string_view text) {
  const auto percent = parse_scaled(text, {{"%", 1}, {"", 100}});
  if (!percent || percent->real() > 100) refuse(text, "a share from 0 to 1", "0.9 or 90%");
  return percent->real() / 100;
}

}  // namespace tierline
