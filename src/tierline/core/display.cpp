#include "tierline/core/display.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include <fmt/core.h>

namespace tierline {
namespace {

std::string with_thousands(std::string digits) {
  const std::size_t first = digits.starts_with('-') ? 1 : 0;
  for (std::size_t end = digits.size(); end > first + 3;) {
    end -= 3;
    digits.insert(end, 1, ',');
  }
  return digits;
}

/// Three significant digits, but never fewer than the whole number has.
std::string significant(double value) {
  const double size = std::abs(value);
  if (size == 0) return "0";
  if (size >= 99.95) return with_thousands(fmt::format("{:.0f}", value));
  if (size < 0.001) return fmt::format("{:.2e}", value);
  // Dividing by 0.9995 gives 9.996 the decimals of the 10.0 that it rounds to.
  const int magnitude = static_cast<int>(std::floor(std::log10(size / 0.9995)));
  return fmt::format("{:.{}f}", value, 2 - magnitude);
}

/// Picks the largest of `units`, each `step` times the one before, that keeps the number at 1 or more.
std::string scaled(double value, double step, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; std::abs(value) >= step - 0.5 && unit + 1 != units.end(); ++unit) value /= step;
  const bool is_whole = unit == units.begin() && value == std::floor(value);
  return fmt::format("{} {}", is_whole ? with_thousands(fmt::format("{:.0f}", value)) : significant(value),
                     *unit);
}

}  // namespace

std::string display(Count count) { return with_thousands(std::to_string(count)); }

std::string display(Bytes size) {
  return scaled(static_cast<double>(size.value), 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB"});
}

std::string display(Traffic bytes) {
  return scaled(bytes.value, 1000, {"B", "kB", "MB", "GB", "TB", "PB", "EB"});
}

std::string display(Flops work) {
  return scaled(work.value, 1000, {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP", "EFLOP"});
}

std::string display(Seconds time) {
  return time.value == 0 ? "0 s" : scaled(time.value * 1e9, 1000, {"ns", "us", "ms", "s"});
}

std::string display(ByteRate rate) { return display(Traffic{rate.value}) + "/s"; }
std::string display(FlopRate rate) { return display(Flops{rate.value}) + "/s"; }
std::string display(TokenRate rate) { return significant(rate.value); }
std::string display(RequestRate rate) { return significant(rate.value); }
std::string display(Amount amount) { return significant(amount.value); }
std::string display(Intensity intensity) {
  return intensity.value < 1e6 ? significant(intensity.value) : fmt::format("{:.2e}", intensity.value);
}
std::string display(Factor factor) { return fmt::format("{:.2f}x", factor.value); }

std::string display(Share share) {
  const double percent = 100 * share.value;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  const bool needs_decimal = (percent > 0 && percent < 9.95) || (percent > 99 && percent < 99.95);
  return fmt::format("{:.{}f}%", percent, needs_decimal ? 1 : 0);
}

std::string count_of(Count count, std::string_view noun) {
  return count_of(count, noun, std::string(noun) + "s");
}

std::string count_of(Count count, std::string_view noun, std::string_view plural) {
  return fmt::format("{} {}", display(count), count == 1 ? noun : plural);
}

std::string list_of(std::span<const std::string> items, std::string_view conjunction) {
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += i + 1 < items.size() ? ", " : fmt::format(" {} ", conjunction);
    text += items[i];
  }
  return text;
}

}  // namespace tierline
