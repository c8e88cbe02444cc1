#include "tierline/reconcile/kernel_map.hpp"

#include <algorithm>
#include <map>

#include "tierline/core/vectors.hpp"
#include "tierline/reconcile/alignment.hpp"

namespace tierline {
namespace {

using OperatorNames = std::vector<std::string>;

/// Sets of operators that share one become a group.
class Grouper {
 public:
  std::uint32_t id_of(const OperatorNames& names, Part part) {
    if (names.empty()) return no_index;
    const auto [known, is_new] = m_ids.try_emplace(names, m_sets.size());
    if (is_new) m_sets.push_back({names, part});
    return known->second;
  }

  void finish(KernelMap& map) && {
    std::vector<std::uint32_t> owners(m_sets.size());
    for (std::uint32_t i = 0; i < m_sets.size(); ++i) {
      owners[i] = i;
      for (std::uint32_t other = 0; other < i; ++other) {
        OperatorNames& names = m_sets[other].names;
        if (std::ranges::find_first_of(names, m_sets[i].names) == names.end()) continue;
        for (const std::string& name : m_sets[i].names) add_once(names, name);
        m_sets[i].names = std::exchange(names, {});
        std::ranges::replace(owners, other, i);
      }
    }
    for (std::uint32_t& group : map.group_of) group = group == no_index ? no_index : owners[group];
    map.groups = std::move(m_sets);
  }

 private:
  std::map<OperatorNames, std::uint32_t> m_ids;
  std::vector<OperatorGroup> m_sets;
};

struct PlacedSighting {
  const Sighting* sighting = nullptr;
  Placement place;
};

class KernelMapper {
 public:
  KernelMapper(const DeviceTrace& trace, const Program& program)
      : m_trace(trace), m_marks(landmarks_of(program)) {
    Attention attention;
    for (const Operator& op : program.operators) {
      if (const auto* each = std::get_if<Attention>(&op.operation)) attention = *each;
    }
    m_seen = sightings_in(trace, attention);
    for (const Block& block : program.blocks) m_layers += block.is_layer ? block.repeats : 0;
  }

  KernelMap map() && {
    m_map.group_of.resize(m_seen.roles.size(), no_index);
    const auto placements = align(m_seen.all, m_marks);
    for (std::size_t i = 0; i < placements.size(); ++i) {
      const Sighting& sighting = m_seen.all[i];
      if (const auto& place = placements[i]) m_placed.push_back({&sighting, *place});
      if (!sighting.product) continue;
      ++m_map.sized_products;
      if (!placements[i]) m_map.stray_products.push_back(*sighting.product);
    }
    if (m_placed.empty()) return std::move(m_map);
    for (std::size_t i = 0; i <= m_placed.size(); ++i) map_before(i);
    find_steps();
    std::move(m_grouper).finish(m_map);
    return std::move(m_map);
  }

 private:
  std::uint32_t group_at(const Placement& place) {
    OperatorNames names;
    for (std::size_t i = place.first; i <= place.last; ++i)
      names.insert(names.end(), m_marks[i].names.begin(), m_marks[i].names.end());
    const Landmark& mark = m_marks[place.first];
    const Part product = mark.is_expert ? Part::experts : Part::matmul;
    const std::array parts{Part::streaming, product, Part::attention};
    return m_grouper.id_of(names, parts[static_cast<std::size_t>(mark.kind)]);
  }

  /// The groups of the streaming operators and of the collectives that the ledger has between two landmarks.
  std::pair<std::uint32_t, std::uint32_t> groups_between(const Placement* left, const Placement* right) {
    std::array<OperatorNames, 2> names;
    const auto add = [&](const std::vector<const Operator*>& operators) {
      for (const Operator* op : operators)
        add_once(names[std::holds_alternative<Collective>(op->operation) ? 1 : 0], op->name);
    };
    if (left != nullptr) add(m_marks[left->last].after);
    if (right != nullptr) add(m_marks[right->first].before);
    // Eager code does some of a group's work before the last of the products that the ledger puts first.
    if (right != nullptr && names[0].empty() && m_marks[right->first].siblings_first < right->first)
      add(m_marks[m_marks[right->first].siblings_end - 1].after);
    return {m_grouper.id_of(names[0], Part::streaming), m_grouper.id_of(names[1], Part::link)};
  }

  /// Maps a placed sighting and the kernels before it; or with the number of those, the kernels after the
  /// last.
  void map_before(std::size_t number) {
    const PlacedSighting* left = number > 0 ? &m_placed[number - 1] : nullptr;
    const PlacedSighting* right = number < m_placed.size() ? &m_placed[number] : nullptr;
    const std::uint32_t earlier = left != nullptr ? m_map.group_of[left->sighting->first] : no_index;
    const std::uint32_t later = right != nullptr ? group_at(right->place) : no_index;
    auto [streaming, collectives] =
        groups_between(left != nullptr ? &left->place : nullptr, right != nullptr ? &right->place : nullptr);
    const bool is_within_attention =
        right != nullptr && right->place.is_repeat && right->sighting->kind == LandmarkKind::attention;
    if (streaming == no_index || is_within_attention) streaming = left != nullptr ? earlier : later;
    const std::size_t end = right != nullptr ? right->sighting->first : m_seen.roles.size();
    const std::size_t start = left != nullptr ? left->sighting->end : 0;
    for (std::size_t place = start; place < end; ++place) {
      const KernelRole role = m_seen.roles[place];
      std::uint32_t& group = m_map.group_of[place];
      if (role == KernelRole::streaming || role == KernelRole::lookup) group = streaming;
      if (role == KernelRole::preparing) group = later;
      if (role == KernelRole::finishing) group = earlier;
      if (role == KernelRole::collective) group = collectives;
    }
    for (std::size_t place = end; right != nullptr && place < right->sighting->end; ++place)
      m_map.group_of[place] = later;
  }

  /// The next step starts with its embedding, or else after the longest pause before its first product.
  [[nodiscard]] std::size_t border_before(std::size_t number) const {
    const Sighting& next = *m_placed[number].sighting;
    if (next.kind == LandmarkKind::lookup) return next.first;
    const auto pause = [&](std::size_t place) {
      return m_trace.activities[place].start - m_trace.activities[place - 1].end;
    };
    std::size_t border = next.first;
    for (std::size_t place = m_placed[number - 1].sighting->end; place < next.first; ++place)
      border = pause(place) > pause(border) ? place : border;
    return border;
  }

  [[nodiscard]] bool enters_layer(std::size_t number) const {
    const Placement& place = m_placed[number].place;
    const Landmark& mark = m_marks[place.first];
    if (mark.region != Region::layers || (place.is_repeat && number > 0)) return false;
    if (number == 0) return place.first == mark.block_first;
    const std::size_t before = m_placed[number - 1].place.last;
    return before >= place.first || before < mark.block_first;
  }

  /// Where no embedding and no head show the steps, they are counted back from the end.
  void find_steps() {
    Count layers = 0;
    bool shows_ends = false;
    for (std::size_t i = 0; i < m_placed.size(); ++i) {
      layers += enters_layer(i) ? 1 : 0;
      shows_ends |= m_marks[m_placed[i].place.first].region != Region::layers;
    }
    m_map.steps.emplace_back();
    for (std::size_t i = 0; i < m_placed.size(); ++i) {
      const Region region = m_marks[m_placed[i].place.first].region;
      const Region before = i > 0 ? m_marks[m_placed[i - 1].place.last].region : Region::front;
      if (region < before || (i > 0 && !shows_ends && enters_layer(i) && layers % m_layers == 0)) {
        const std::size_t border = m_map.steps.back().end = border_before(i);
        m_map.steps.push_back({.first = border});
      }
      layers -= enters_layer(i) ? 1 : 0;
      note(m_map.steps.back(), i);
    }
    m_map.steps.back().end = m_seen.roles.size();
    // A trace that stops within a layer does not have it.
    if (const std::size_t last = m_placed.back().place.last;
        m_marks[last].region == Region::layers && last + 1 < m_marks[last].block_end &&
        (!m_marks[last].is_in_mixture || m_map.sized_products == 0))
      --m_map.steps.back().layers;
  }

  void note(TracedStep& step, std::size_t number) const {
    const Sighting& sighting = *m_placed[number].sighting;
    const Landmark& mark = m_marks[m_placed[number].place.first];
    if (enters_layer(number) && step.layers++ == 0) {
      step.launched = m_trace.activities[sighting.first].launched;
      if (sighting.product)
        step.tokens = checked_multiply(sighting.product->rows, sighting.product->matrices);
    }
    // A layer with a window sees fewer keys than the step has.
    if (sighting.attention && sighting.attention->keys > step.attention.value_or(AttentionSizes{}).keys)
      step.attention = sighting.attention;
    step.has_head |= mark.is_head;
    if (mark.is_head && sighting.product)
      step.logits = checked_multiply(sighting.product->rows, sighting.product->matrices);
  }

  const DeviceTrace& m_trace;
  std::vector<Landmark> m_marks;
  Count m_layers = 0;
  Sightings m_seen;
  std::vector<PlacedSighting> m_placed;
  Grouper m_grouper;
  KernelMap m_map;
};

}  // namespace

KernelMap map_kernels(const DeviceTrace& trace, const Program& program) {
  return KernelMapper(trace, program).map();
}

}  // namespace tierline
