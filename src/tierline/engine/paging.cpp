#include "tierline/engine/paging.hpp"

#include <algorithm>

#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

Bytes share_of(Bytes whole, Count part, Count parts) {
  return {narrow(WideCount{whole.value} * part / std::max<Count>(parts, 1))};
}

/// A window that starts inside a page touches one more. Tokens of the running step are held before older ones
/// are freed.
Count window_pages(const CacheDemand& demand, Count window, Count page, const Paging& paging) {
  const Windows windows = paging.windows;
  const Count whole = ceil_div(demand.tokens, page);
  if (window == no_window || windows == Windows::full || paging.keeps_every_token)
    return pages_for(demand, page);
  if (windows == Windows::slots) return demand.sequences * slot_cells(demand, window, paging) / page;
  if (windows == Windows::exact) return demand.sequences * std::min(whole, ceil_div(window - 1, page) + 1);
  const Count one_alone = ceil_div(std::min(window - 1 + demand.step_tokens, demand.tokens), page) + 1;
  return std::min(demand.sequences * one_alone,
                  (demand.sequences * (ceil_div(window, page) + 1)) + ceil_div(demand.step_tokens, page));
}

/// How vLLM lays a model's layers out in one pool.
struct Groups {
  Count size = 1;  ///< layers in each
  Count count = 0;
  Count page_tokens = 1;
  Bytes page;  ///< of one group
};

/// A group has as many layers as the rarest kind, or as the commonest if that is under one and a half times
/// as many. A page grows until a layer's recurrent state fits in one.
Groups groups_of(const CacheShape& shape, Count page_tokens) {
  std::vector<Count> layers;
  Bytes per_token;
  Count attention_layers = 0;
  for (const CacheKind& kind : shape.kinds) {
    layers.push_back(kind.layers);
    attention_layers += kind.layers;
    per_token += kind.per_token;
  }
  Groups groups{.page_tokens = page_tokens};
  if (shape.state_layers > 0) {
    layers.push_back(shape.state_layers);
    const Bytes layer_page = share_of(per_token * page_tokens, 1, attention_layers);
    groups.page_tokens *=
        ceil_div(ceil_div(shape.state.value, shape.state_layers), std::max<Count>(layer_page.value, 1));
  }
  const auto [fewest, most] = std::ranges::minmax(layers);
  groups.size = 2 * most < 3 * fewest ? most : fewest;
  for (const Count count : layers) groups.count += ceil_div(count, groups.size);
  groups.page = share_of(per_token * groups.page_tokens, groups.size, attention_layers);
  return groups;
}

Count grouped_pages(const CacheShape& shape, const Paging& paging, const Groups& groups,
                    const CacheDemand& demand) {
  WideCount pages =
      WideCount{ceil_div(shape.state_layers, groups.size)} * demand.sequences * paging.state_copies;
  for (const CacheKind& kind : shape.kinds) {
    pages += WideCount{ceil_div(kind.layers, groups.size)} *
             window_pages(demand, kind.window, groups.page_tokens, paging);
  }
  return narrow(pages);
}

bool is_grouped(const CacheShape& shape, const Paging& paging) {
  return paging.windows == Windows::grouped && !shape.kinds.empty() &&
         (!paging.keeps_every_token || shape.state_layers > 0);
}

Bytes token_bytes(const CacheShape& shape, const Paging& paging, const CacheDemand& demand) {
  Bytes total;
  for (const CacheKind& kind : shape.kinds) {
    total += kind.per_token * paging.page_tokens *
             (window_pages(demand, kind.window, paging.page_tokens, paging) + paging.spare_pages);
  }
  return total;
}

}  // namespace

void add_caches(CacheShape& shape, const Program& program) {
  const Step one_token = prefill_step(1, 1);
  std::optional<std::uint32_t> counted_block;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.lifetime != Lifetime::request) continue;
    const Count repeats = program.blocks[tensor.block].repeats;
    const Bytes size = on_device(tensor, stored_size(tensor, one_token) * repeats);
    if (size.value == 0) continue;
    const Count layers = counted_block == tensor.block ? 0 : repeats;
    counted_block = tensor.block;
    if (tensor.role == Role::state) {
      shape.state_layers += layers;
      shape.state += size;
      continue;
    }
    auto kind = std::ranges::find(shape.kinds, tensor.rows.window, &CacheKind::window);
    if (kind == shape.kinds.end()) kind = shape.kinds.insert(kind, {.window = tensor.rows.window});
    kind->layers += layers;
    kind->per_token += size;
  }
}

Count tokens_per_page(const CacheShape& shape, const Paging& paging) {
  return is_grouped(shape, paging) ? groups_of(shape, paging.page_tokens).page_tokens : paging.page_tokens;
}

Count pages_for(const CacheDemand& demand, Count page_tokens) {
  const Count shared = demand.shared_tokens / page_tokens;
  return shared + (demand.sequences * (ceil_div(demand.tokens, page_tokens) - shared));
}

Count slot_cells(const CacheDemand& demand, Count window, const Paging& paging) {
  const bool is_whole = window == no_window || paging.keeps_every_token;
  const Count tokens = is_whole ? demand.tokens : std::min(demand.tokens, window + demand.step_tokens);
  return round_up(tokens, paging.page_tokens);
}

Bytes paged_bytes(const CacheShape& shape, const Paging& paging, const CacheDemand& demand) {
  if (is_grouped(shape, paging)) {
    const Groups groups = groups_of(shape, paging.page_tokens);
    return groups.page * (grouped_pages(shape, paging, groups, demand) + paging.spare_pages);
  }
  const Bytes tokens = token_bytes(shape, paging, demand);
  const Bytes state = shape.state * demand.sequences * paging.state_copies;
  if (paging.state_share == 0 || tokens.value == 0 || state.value == 0) return tokens + state;
  return std::max(scaled(tokens, 1 / (1 - paging.state_share)), scaled(state, 1 / paging.state_share));
}

std::optional<Count> pool_tokens(const CacheShape& shape, const Paging& paging, Bytes pool,
                                 const CacheDemand& one) {
  if (shape.kinds.empty()) return std::nullopt;
  pool = std::max(pool, Bytes{});
  if (is_grouped(shape, paging)) {
    const Groups groups = groups_of(shape, paging.page_tokens);
    const Count pages = pool.value / groups.page.value;
    if (paging.logs_pool_by_group) return pages / groups.count * groups.page_tokens;
    return narrow(WideCount{pages} * one.tokens / grouped_pages(shape, paging, groups, one));
  }
  if (shape.state.value > 0) pool = scaled(pool, 1 - paging.state_share);
  const Count page = paging.page_tokens;
  return narrow(WideCount{pool.value} * ceil_div(one.tokens, page) / token_bytes(shape, paging, one).value *
                page);
}

PoolLayout lay_out_pool(CacheShape shape, const Paging& paging, Bytes pool, const CacheDemand& longest) {
  if (paging.windows == Windows::slots) {
    const Bytes slot = paged_bytes(shape, paging, longest);
    const Count cells = slot_cells(longest, no_window, paging);
    return {.capacity = pool, .page_tokens = cells, .page = slot, .idle_unit = {slot.value / cells}};
  }
  const Count page_tokens = tokens_per_page(shape, paging);
  PoolLayout layout{.page_tokens = page_tokens, .shared_tokens = page_tokens, .idle_state = shape.state};
  if (paging.state_share > 0 && shape.state.value > 0 && !shape.kinds.empty()) {
    layout.sequences = scaled(pool, paging.state_share).value / (shape.state * paging.state_copies).value;
    pool = scaled(pool, 1 - paging.state_share);
    shape.state = layout.idle_state = {};
  }
  const Bytes spare = paged_bytes(shape, paging, {.sequences = 0, .step_tokens = 0});
  const auto taken_by = [&](Count pages) {
    return paged_bytes(shape, paging, {.tokens = pages * page_tokens}) - spare;
  };
  Count widest = 0;
  for (const CacheKind& kind : shape.kinds) {
    layout.idle_unit += kind.per_token * page_tokens;
    if (kind.window != no_window) widest = std::max(widest, kind.window);
  }
  const Count filled = ceil_div(widest, page_tokens) + 2;
  layout.page = taken_by(filled + 1) - taken_by(filled);
  for (Count pages = 1; pages <= std::min(filled, ceil_div(longest.tokens, page_tokens)); ++pages)
    layout.own.push_back(taken_by(pages) - (layout.page * pages));
  // Windows hold the tokens of the running step as well, whichever sequences those belong to.
  const Bytes in_step = paged_bytes(shape, paging, longest) - spare - sequence_bytes(layout, longest.tokens);
  layout.capacity = pool - spare - std::max(in_step, Bytes{});
  return layout;
}

}  // namespace tierline
