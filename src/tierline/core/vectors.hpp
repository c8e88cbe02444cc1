#pragma once

#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

namespace tierline {

/// Keeps a short list free of repeats, in the order of first mention.
template <class Item>
void add_once(std::vector<Item>& items, std::type_identity_t<Item> item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(std::move(item));
}

}  // namespace tierline
