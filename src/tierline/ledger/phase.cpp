#include "tierline/ledger/phase.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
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
Count next_window_edge(const Program& program, Count cached, Count stride) {
  Count edge = max_count;
  for (const Operator& op : program.operators) {
    const auto* attention = std::get_if<Attention>(&op.operation);
    if (attention == nullptr || attention->window == no_window) continue;
    const Count window = attention->window;
    if (attention->reach == Reach::chunked && stride % window == 0) continue;
    const Count next = attention->reach == Reach::chunked ? ((cached / window) + 1) * window : window - 1;
    if (next > cached) edge = std::min(edge, next);
  }
  return edge;
}

/// The steps of a run from `first` to `last`, both included.
struct Span {
  Count first = 0;
  Count last = 0;
};

// Between window edges every row and time is a convex function of the cached length: a line, or the larger of
// several. A convex function that meets its chord at one inner point is that chord, and sums like a
// trapezoid. Any other span is halved.
Phase sum_between_edges(const Program& program, const Run& run, const Machine& machine, Overlap overlap) {
  const auto cached_at = [&](Count step) { return run.first.cached_tokens + (step * run.stride); };
  const auto step_at = [&](Count step) {
    SequenceGroup group = run.first;
    group.cached_tokens = cached_at(step);
    return price_phase(program, {{group}}, machine, overlap);
  };
  std::vector<Span> pending;
  for (Count first = 0; first < run.steps; first = pending.back().last + 1) {
    const Count to_edge = next_window_edge(program, cached_at(first), run.stride) - cached_at(first);
    pending.push_back({first, first + std::min(ceil_div(to_edge, run.stride), run.steps - first) - 1});
  }

  Phase sum;
  while (!pending.empty()) {
    const Span span = pending.back();
    pending.pop_back();
    const Count length = span.last - span.first;
    const Count middle = span.first + (length / 2);
    const Phase first = step_at(span.first);
    const Phase last = length == 0 ? first : step_at(span.last);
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

/// The length after which chunked attention starts afresh; one if there is none.
Count attention_chunk(const Program& program) {
  for (const Operator& op : program.operators) {
    const auto* attention = std::get_if<Attention>(&op.operation);
    if (attention != nullptr && attention->reach == Reach::chunked) return attention->window;
  }
  return 1;
}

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

// Steps at the same place in their chunks of attention meet no edge of one. Where there are fewer such places
// than edges, each place makes a run of its own.
Phase price_run(const Program& program, const Run& run, const Machine& machine, Overlap overlap) {
  const Count chunk = attention_chunk(program);
  const Count places = chunk / std::gcd(chunk, run.stride);
  if (places == 1 || places >= std::min(run.steps, run.steps * run.stride / chunk))
    return sum_between_edges(program, run, machine, overlap);
  Phase sum;
  for (Count place = 0; place < places; ++place) {
    Run part{run.first, ceil_div(run.steps - place, places), run.stride * places};
    part.first.cached_tokens += place * run.stride;
    accumulate(sum, sum_between_edges(program, part, machine, overlap), {});
  }
  return sum;
}

Phase price_in_chunks(const Program& program, const SequenceGroup& prompts, Count chunk,
                      const Machine& machine, Overlap overlap) {
  const Count batch = prompts.sequences;
  const Count whole = (prompts.new_tokens - 1) / chunk;
  const Count end = prompts.new_tokens - (whole * chunk);
  const auto part = [&](Count sequences, Count tokens, Count done, Count outputs) {
    return SequenceGroup{sequences,
                         tokens,
                         prompts.cached_tokens + done,
                         outputs,
                         prompts.shared_tokens,
                         prompts.elsewhere * sequences / batch};
  };
  Phase sum;
  if (whole > 0) {
    accumulate(sum, price_run(program, {part(1, chunk, 0, 0), whole, chunk}, machine, overlap),
               {static_cast<double>(batch)});
  }
  const Count steps = ceil_div(batch * end, chunk);
  const Count fuller = batch % steps;
  for (const auto& [sequences, times] :
       {std::pair(batch / steps, steps - fuller), std::pair((batch / steps) + 1, fuller)}) {
    if (times == 0) continue;
    const Step step{{part(sequences, end, whole * chunk, prompts.outputs)}};
    accumulate(sum, price_phase(program, step, machine, overlap), {static_cast<double>(times)});
  }
  return sum;
}

}  // namespace tierline
