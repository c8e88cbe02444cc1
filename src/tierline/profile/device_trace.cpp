#include "tierline/profile/device_trace.hpp"

#include <algorithm>
#include <tuple>

#include "tierline/core/text.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {

std::uint32_t NameTable::id_of(std::string_view name) {
  if (const auto found = m_ids.find(name); found != m_ids.end()) return found->second;
  const auto id = static_cast<std::uint32_t>(m_names.size());
  m_ids.emplace(m_names.emplace_back(name), id);
  return id;
}

std::uint32_t shape_id(DeviceTrace& trace, const LaunchShape& shape) {
  const auto [place, is_new] = trace.shape_ids.try_emplace(shape, trace.shapes.size());
  if (is_new) trace.shapes.push_back(shape);
  return place->second;
}

Activity::Kind kind_of_copy(std::string_view name) {
  const std::string text = lower_case(name);
  if (mentions_any(text, {"memset", "fillbuffer"})) return Activity::Kind::fill;
  return mentions_any(text, {"htod", "dtoh", "htoa", "atoh", "host"}) ? Activity::Kind::host_copy
                                                                      : Activity::Kind::device_copy;
}

void sort_activities(DeviceTrace& trace) {
  std::ranges::sort(trace.activities, {}, [](const Activity& each) {
    return std::tie(each.device, each.start, each.end, each.stream, each.name);
  });
}

}  // namespace tierline
