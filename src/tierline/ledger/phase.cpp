#include "tierline/ledger/phase.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "tierline/core/interrupt.hpp"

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

/// The terms from `first` to `last`, both included.
struct Span {
  Count first = 0;
  Count last = 0;
};

/// Sums a function whose rows and times are convex within each span: a line, or the larger of several. A
/// convex function that meets its chord at one inner point is that chord, and sums like a trapezoid. Any
/// other span is halved.
template <class Term>
Phase sum_convex(std::vector<Span> pending, const Term& term_at) {
  Phase sum;
  while (!pending.empty()) {
    const Span span = pending.back();
    pending.pop_back();
    const Count length = span.last - span.first;
    const Count middle = span.first + (length / 2);
    const Phase first = term_at(span.first);
    if (length == 0) {
      accumulate(sum, first, {});
      continue;
    }
    const Phase last = term_at(span.last);
    if (length == 1 || is_straight(first, term_at(middle), last,
                                   static_cast<double>(middle - span.first) / static_cast<double>(length))) {
      const Weight half_of_terms{.times = static_cast<double>(length + 1), .over = 2};
      accumulate(sum, first, half_of_terms);
      accumulate(sum, last, half_of_terms);
    } else {
      pending.push_back({span.first, middle});
      pending.push_back({middle + 1, span.last});
    }
  }
  return sum;
}

/// The cached lengths at which a step's cost is not convex.
struct Edges {
  std::vector<Count> full_windows;
  std::vector<Count> chunks;  ///< and each multiple of these

  explicit Edges(const Program& program) {
    for (const Operator& op : program.operators) {
      const auto* attention = std::get_if<Attention>(&op.operation);
      if (attention == nullptr || attention->window == no_window) continue;
      const bool is_chunked = attention->reach == Reach::chunked;
      (is_chunked ? chunks : full_windows).push_back(attention->window - (is_chunked ? 0 : 1));
    }
  }

  [[nodiscard]] Count next_after(Count cached, Count new_tokens) const {
    Count next = max_count;
    for (const Count full : full_windows) next = full > cached ? std::min(next, full) : next;
    for (const Count chunk : chunks) {
      const Count end = ((cached / chunk) + 1) * chunk;
      const Count straddling = end - new_tokens + 1;
      next = std::min(next, straddling > cached ? straddling : end);
    }
    return next;
  }

  /// The steps after which a run is at the same place in its chunks again, if those are its only edges.
  [[nodiscard]] std::optional<Count> period(Count stride) const {
    if (chunks.empty() || !full_windows.empty() ||
        std::ranges::count(chunks, chunks.front()) < std::ssize(chunks))
      return std::nullopt;
    return chunks.front() / std::gcd(chunks.front(), stride);
  }
};

}  // namespace

Phase price_phase(const Program& program, const Step& step, const Machine& machine, Overlap overlap,
                  Detail detail) {
  checkpoint();
  Phase phase;
  if (detail == Detail::rows) phase.ledger = price(program, step, machine);
  phase.totals = detail == Detail::rows ? totals_of(phase.ledger) : totals_for_floor(program, step, machine);
  phase.floor = floor_of(phase.totals, machine, overlap);
  return phase;
}

void accumulate(Phase& sum, const Phase& term, Weight weight) {
  accumulate(sum.floor, term.floor, weight);
  if (term.ledger.work.empty()) {
    accumulate(sum.totals, term.totals, weight);
  } else {
    accumulate(sum.ledger, term.ledger, weight);
    sum.totals = totals_of(sum.ledger);
  }
}

Phase price_run(const Program& program, const Run& run, const Machine& machine, Overlap overlap,
                Detail detail) {
  const Edges edges(program);
  const auto cached_at = [&](Count step) { return run.first.cached_tokens + (step * run.stride); };
  const auto sum_of_steps = [&](Count from, Count end) {
    std::vector<Span> spans;
    for (Count first = from; first < end; first = spans.back().last + 1) {
      const Count to_edge =
          ceil_div(edges.next_after(cached_at(first), run.first.new_tokens) - cached_at(first), run.stride);
      spans.push_back({first, first + std::min(to_edge, end - first) - 1});
    }
    return sum_convex(std::move(spans), [&](Count step) {
      SequenceGroup group = run.first;
      group.cached_tokens = cached_at(step);
      return price_phase(program, {{group}}, machine, overlap, detail);
    });
  };
  // The sum over one period is convex in the period's number.
  const Count period = edges.period(run.stride).value_or(max_count);
  const Count periods = run.steps / period;
  if (periods == 0) return sum_of_steps(0, run.steps);
  Phase sum = sum_convex({{0, periods - 1}},
                         [&](Count each) { return sum_of_steps(each * period, (each + 1) * period); });
  if (periods * period < run.steps) accumulate(sum, sum_of_steps(periods * period, run.steps), {});
  return sum;
}

Chunks cut_into_chunks(const SequenceGroup& prompts, Count chunk) {
  const Count batch = prompts.sequences;
  const Count whole = (prompts.new_tokens - 1) / chunk;
  const Count end = prompts.new_tokens - (whole * chunk);
  const Count steps = ceil_div(batch * end, chunk);
  const Count fuller = batch % steps;
  Chunks chunks{{part_of(prompts, 1, std::min(chunk, prompts.new_tokens), 0), whole, chunk}};
  for (const auto& [sequences, times] :
       {std::pair(batch / steps, steps - fuller), std::pair((batch / steps) + 1, fuller)}) {
    if (times > 0) chunks.ends.emplace_back(part_of(prompts, sequences, end, whole * chunk), times);
  }
  return chunks;
}

Phase price_in_chunks(const Program& program, const SequenceGroup& prompts, Count chunk,
                      const Machine& machine, Overlap overlap, Detail detail) {
  const Chunks chunks = cut_into_chunks(prompts, chunk);
  Phase sum;
  for (const auto& [group, times] : chunks.ends)
    accumulate(sum, price_phase(program, {{group}}, machine, overlap, detail), {static_cast<double>(times)});
  // An engine can even these steps out by cutting prompts, which leaves the floor of their sum.
  if (chunks.ends.size() > 1) sum.floor = floor_of(sum.totals, machine, overlap);
  if (chunks.whole.steps > 0)
    accumulate(sum, price_run(program, chunks.whole, machine, overlap, detail),
               {static_cast<double>(prompts.sequences)});
  return sum;
}

}  // namespace tierline
