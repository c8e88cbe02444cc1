#include "tierline/ledger/phase.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tierline {
namespace {

/// Whether everything at `middle`, a `fraction` of the way from `first` to `last`, lies on the line between
/// them.
bool is_straight(const Phase& first, const Phase& middle, const Phase& last, double fraction) {
  const auto on_line = [&](const auto& measure) {
    const double from = measure(first).value;
    const double to = measure(last).value;
    constexpr double rounding = 1e-13;
    return std::abs(from + (fraction * (to - from)) - measure(middle).value) <= rounding * std::max(from, to);
  };
  return limit_of(first.floor) == limit_of(last.floor) &&
         on_line([](const Phase& phase) { return phase.floor.time; }) &&
         on_line([](const Phase& phase) { return phase.floor.by_resource[Resource::compute]; }) &&
         std::ranges::all_of(every<Resource>, [&](Resource resource) {
           return on_line([&](const Phase& phase) { return phase.totals.compulsory[resource]; });
         });
}

/// The first cached length after `cached` at which a window is full or a chunk starts afresh.
Count next_window_edge(const Program& program, Count cached) {
  Count edge = max_count;
  for (const Operator& op : program.operators) {
    const auto* attention = std::get_if<Attention>(&op.operation);
    if (attention == nullptr || attention->window == no_window) continue;
    const Count window = attention->window;
    const Count next = attention->reach == Reach::chunked ? ((cached / window) + 1) * window : window - 1;
    if (next > cached) edge = std::min(edge, next);
  }
  return edge;
}

/// Cached lengths from `first` to `last`, both included.
struct Span {
  Count first = 0;
  Count last = 0;
};

}  // namespace

Phase price_phase(const Program& program, const Step& step, const Machine& machine, Overlap overlap) {
  Phase phase{.ledger = price(program, step, machine)};
  phase.totals = totals_of(phase.ledger);
  phase.floor = floor_of(phase.totals, machine, overlap);
  return phase;
}

void accumulate(Phase& sum, const Phase& term, Weight weight) {
  accumulate(sum.ledger, term.ledger, weight);
  accumulate(sum.floor, term.floor, weight);
  sum.totals = totals_of(sum.ledger);
}

// Between window edges every row and time is a convex function of the cached length: a line, or the larger of
// several. A convex function that meets its chord at one inner point is that chord, and sums like a
// trapezoid. Any other span is halved.
Phase price_decode(const Program& program, const DecodeRun& run, const Machine& machine, Overlap overlap) {
  const auto step_at = [&](Count cached) {
    return price_phase(program, decode_step(run.sequences, cached), machine, overlap);
  };
  std::vector<Span> pending;
  const Count end = run.cached_tokens + run.steps;
  for (Count first = run.cached_tokens; first < end; first = pending.back().last + 1) {
    pending.push_back({first, std::min(next_window_edge(program, first), end) - 1});
  }

  Phase sum;
  while (!pending.empty()) {
    const Span span = pending.back();
    pending.pop_back();
    const Count length = span.last - span.first;
    const Count middle = span.first + (length / 2);
    const Phase first = step_at(span.first);
    const Phase last = step_at(span.last);
    if (length < 2 || is_straight(first, step_at(middle), last,
                                  static_cast<double>(middle - span.first) / static_cast<double>(length))) {
      const Weight half_of_steps{.times = static_cast<double>(length + 1), .over = 2};
      accumulate(sum, first, half_of_steps);
      accumulate(sum, last, half_of_steps);
    } else {
      pending.push_back({span.first, middle});
      pending.push_back({middle + 1, span.last});
    }
  }
  return sum;
}

}  // namespace tierline
