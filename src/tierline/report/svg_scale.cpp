#include <algorithm>
#include <cmath>

#include "tierline/report/svg.hpp"

namespace tierline::svg {
namespace {

/// "1 ms", where a table has "1.00 ms".
std::string tick_label(const Value& unit, double number) {
  std::string text = display(with_number(unit, number));
  const std::size_t point = text.find('.');
  if (point == std::string::npos) return text;
  const std::size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
  const std::size_t last = text.find_last_not_of('0', end - 1);
  const std::size_t cut = last == point ? point : last + 1;
  return text.erase(cut, end - cut);
}

}  // namespace

Scale::Scale(ChartAxis axis, double least, double most)
    : m_axis(std::move(axis)), m_least(least), m_most(most) {
  if (m_axis.is_logarithmic) {
    const double margin = std::max(std::pow(most / least, 0.04), 1.15);
    m_least /= margin;
    m_most *= margin;
  } else {
    m_least = 0;
    m_most = most > 1e-30 ? std::min(most, 1e30) * 1.02 : 1;
  }
}

double Scale::operator()(double value) const {
  const double share =
      m_axis.is_logarithmic ? std::log(value / m_least) / std::log(m_most / m_least) : value / m_most;
  return m_from + (share * (m_to - m_from));
}

std::vector<double> Scale::round_multiples(double most_ticks) const {
  const bool is_size = std::holds_alternative<Bytes>(m_axis.unit);
  const bool is_count = std::holds_alternative<Count>(m_axis.unit);
  const double unit = is_size ? std::pow(1024, std::floor(std::log(m_most) / std::log(1024))) : 1;
  const double least_step = std::max(m_most / unit / most_ticks, is_count ? 1.0 : 0.0);
  const double decade = std::pow(10, std::floor(std::log10(least_step)));
  double step = 10 * decade * unit;
  for (const double factor : {5, 2, 1}) step = factor * decade >= least_step ? factor * decade * unit : step;
  std::vector<double> values;
  for (int i = 0; i * step <= m_most; ++i) values.push_back(i * step);
  return values;
}

// Sizes and counts are round in powers of two.
std::vector<double> Scale::round_powers(double most_ticks) const {
  const bool is_binary =
      std::holds_alternative<Bytes>(m_axis.unit) || std::holds_alternative<Count>(m_axis.unit);
  const double base = is_binary ? 2 : 10;
  const double first = std::log(m_least) / std::log(base);
  const double span = std::log(m_most / m_least) / std::log(base);
  const int stride = static_cast<int>(std::ceil(span / most_ticks));
  std::vector<double> factors{1};
  if (base == 10 && span * 3.3 <= most_ticks)
    factors = span < 0.7 ? std::vector<double>{1, 1.5, 2, 3, 5, 7} : std::vector{1.0, 2.0, 5.0};
  std::vector<double> values;
  for (int power = static_cast<int>(std::floor(first / stride)) * stride; power <= first + span;
       power += stride) {
    for (const double factor : factors) {
      const double value = factor * std::pow(base, power);
      if (value >= m_least && value <= m_most && (base == 10 || value >= 1)) values.push_back(value);
    }
  }
  return values;
}

std::vector<std::pair<double, std::string>> Scale::ticks(double spacing) const {
  std::vector<std::pair<double, std::string>> ticks;
  const double most_ticks = std::max(std::abs(m_to - m_from) / spacing, 1.0);
  for (const double value : m_axis.is_logarithmic ? round_powers(most_ticks) : round_multiples(most_ticks)) {
    const double place = (*this)(value);
    if (ticks.empty() || std::abs(place - ticks.back().first) >= 0.75 * spacing)
      ticks.emplace_back(place, tick_label(m_axis.unit, value));
  }
  return ticks;
}

double paint_bottom_axis(Canvas& canvas, const Scale& scale, const std::string& title, double top,
                         double bottom) {
  double reached = 0;
  for (const auto& [x, label] : scale.ticks(56)) {
    canvas.line(x, top, x, bottom, "grid");
    const double half = text_width(label) / 2;
    const double middle = std::clamp(x, half, canvas.width() - half);
    if (middle - half < reached) continue;
    canvas.text(middle, bottom + 13, label, "quiet", Canvas::Anchor::middle);
    reached = middle + half + 4;
  }
  canvas.text(canvas.width(), bottom + 13 + line_height, fitted(title, canvas.width()), "quiet",
              Canvas::Anchor::end);
  return bottom + 22 + (title.empty() ? 0 : line_height);
}

}  // namespace tierline::svg
