// Viterbi's algorithm. The state is the last landmark that was passed.
#include "tierline/reconcile/alignment.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "tierline/core/interrupt.hpp"

namespace tierline {
namespace {

/// Only their order matters: a step without a head is likelier than a product that is joined in one layer and
/// not in the next, which is likelier than one that is missing.
namespace penalty {
constexpr float other_order = 0.02F;
constexpr float ragged_edge = 0.1F;
constexpr float no_end = 0.3F;
constexpr float other_joining = 0.5F;
constexpr float stray_lookup = 0.5F;
constexpr float repeat = 0.8F;
constexpr float missing = 1;
constexpr float stray = 1.2F;
constexpr float no_layers = 3;
constexpr float impossible = std::numeric_limits<float>::infinity();
}  // namespace penalty

/// Whether an engine runs queries, keys and values as one product, and gate and up as another.
struct Joining {
  bool threes = false;
  bool pairs = false;
};

bool agrees(const Sighting& sighting, std::span<const Landmark> marks) {
  if (sighting.kind != marks.front().kind) return false;
  if (!sighting.product) return true;
  Count outputs = 0;
  for (const Landmark& mark : marks) outputs += mark.outputs;
  // Engines pad the vocabulary.
  const Count padding = marks.front().is_head ? 1024 : 0;
  return sighting.product->inputs == marks.front().inputs && sighting.product->outputs >= outputs &&
         sighting.product->outputs <= outputs + padding;
}

class Aligner {
 public:
  Aligner(std::span<const Landmark> marks, bool has_shapes) : m_marks(marks), m_skipped(marks.size() + 1) {
    for (std::size_t i = 0; i < marks.size(); ++i) {
      const float in_layer = has_shapes && marks[i].is_in_mixture ? penalty::other_order : penalty::missing;
      m_skipped[i + 1] = m_skipped[i] + (marks[i].region == Region::layers ? in_layer : penalty::no_end);
    }
    m_layers_first = std::ranges::find(marks, Region::layers, &Landmark::region) - marks.begin();
    m_back_first = std::ranges::find(marks, Region::back, &Landmark::region) - marks.begin();
  }

  std::pair<float, std::vector<std::optional<Placement>>> run(std::span<const Sighting> sightings,
                                                              Joining joining) {
    const std::size_t states = m_marks.size();
    std::vector<float> costs(states);
    add_edges(costs);
    std::vector<Move> moves(sightings.size() * states);
    float total = 0;
    for (std::size_t i = 0; i < sightings.size(); ++i) {
      checkpoint();
      costs = advance(costs, sightings[i], joining, std::span(moves).subspan(i * states, states));
      const float least = std::ranges::min(costs);
      for (float& cost : costs) cost -= least;
      total += least;
    }
    add_edges(costs);
    total += std::ranges::min(costs);
    std::vector<std::optional<Placement>> placements(sightings.size());
    std::size_t state = std::ranges::min_element(costs) - costs.begin();
    for (std::size_t i = sightings.size(); i-- > 0;) {
      const Move move = moves[(i * states) + state];
      if (!move.is_placed) continue;
      placements[i] = {move.first, state, move.is_repeat};
      state = move.from;
    }
    return {total, std::move(placements)};
  }

 private:
  struct Move {
    std::uint16_t from = 0;
    std::uint16_t first = 0;
    bool is_placed = false;
    bool is_repeat = false;
  };

  /// A trace is likelier to start and to end between layers than within one.
  void add_edges(std::vector<float>& costs) const {
    for (std::size_t i = 0; i < costs.size(); ++i)
      costs[i] += i + 1 == m_marks[i].block_end ? 0 : penalty::ragged_edge;
  }

  [[nodiscard]] float skipped(std::size_t first, std::size_t end) const {
    return m_skipped[end] - m_skipped[first];
  }

  /// Of going on to `next`. Any kind of layer may follow any other.
  [[nodiscard]] float passage(std::size_t from, std::size_t next) const {
    const Landmark& left = m_marks[from];
    const Landmark& entered = m_marks[next];
    if (next > from && next < left.block_end) return skipped(from + 1, next);
    const float ends = skipped(from + 1, left.block_end) + skipped(entered.block_first, next);
    if (left.region != Region::layers && entered.region != Region::layers)
      return ends + (left.region == Region::back && entered.region == Region::front ? 0 : penalty::no_layers);
    if (left.region == Region::back) return ends + skipped(0, m_layers_first);
    return ends + (entered.region == Region::front ? skipped(m_back_first, m_marks.size()) : 0);
  }

  /// Attention can take several kernels, and eager code runs its experts one after another.
  [[nodiscard]] float repetition(std::size_t from, std::size_t next, const Sighting& sighting) const {
    if (from == next && sighting.kind == LandmarkKind::attention) return 0;
    const bool is_same_bank = m_marks[from].is_in_mixture && m_marks[next].is_in_mixture && next <= from &&
                              next >= m_marks[from].block_first;
    if (is_same_bank && sighting.product) return penalty::other_order;
    return from == next && !sighting.product && sighting.kind == LandmarkKind::product ? penalty::repeat
                                                                                       : penalty::impossible;
  }

  [[nodiscard]] float oddness(std::size_t first, std::size_t last, Joining joining) const {
    const std::size_t siblings = m_marks[first].siblings_end - m_marks[first].siblings_first;
    const bool joins = siblings > 2 ? joining.threes : joining.pairs;
    return last - first + 1 == (joins ? siblings : 1) ? 0 : penalty::other_joining;
  }

  [[nodiscard]] std::vector<float> advance(const std::vector<float>& costs, const Sighting& sighting,
                                           Joining joining, std::span<Move> moves) const {
    std::vector<float> next = costs;
    for (float& cost : next)
      cost += sighting.kind == LandmarkKind::lookup ? penalty::stray_lookup : penalty::stray;
    for (std::size_t first = 0; first < m_marks.size(); ++first) {
      for (std::size_t last = first; last < m_marks[first].siblings_end; ++last) {
        if (!agrees(sighting, m_marks.subspan(first, last - first + 1))) continue;
        const float own = sighting.product ? 0 : oddness(first, last, joining);
        for (std::size_t from = 0; from < m_marks.size(); ++from) {
          const float again = repetition(from, first, sighting);
          const float onward = passage(from, first);
          if (const float cost = costs[from] + own + std::min(again, onward); cost < next[last]) {
            next[last] = cost;
            moves[last] = {static_cast<std::uint16_t>(from), static_cast<std::uint16_t>(first), true,
                           again < onward};
          }
        }
      }
    }
    return next;
  }

  std::span<const Landmark> m_marks;
  std::vector<float> m_skipped;  ///< the penalty for leaving out all before each
  std::size_t m_layers_first = 0;
  std::size_t m_back_first = 0;
};

}  // namespace

std::vector<std::optional<Placement>> align(std::span<const Sighting> sightings,
                                            std::span<const Landmark> landmarks) {
  const auto sized =
      std::ranges::count_if(sightings, [](const Sighting& each) { return each.product.has_value(); });
  Aligner aligner(landmarks, 2 * sized > std::ssize(sightings));
  auto best = aligner.run(sightings, {});
  for (const Joining joining : {Joining{true, true}, Joining{true, false}, Joining{false, true}}) {
    if (auto other = aligner.run(sightings, joining); other.first < best.first) best = std::move(other);
  }
  return std::move(best.second);
}

}  // namespace tierline
