#include "tierline/measure/reading.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tierline {

Work stream_work(Stream stream, Traffic array, bool stores_allocate) {
  const Traffic moved = array * static_cast<double>(arrays_in(stream));
  return {.payload = stream == Stream::copy ? array : moved,
          .moved = moved,
          .allocated = stores_allocate && stream != Stream::read ? array : Traffic{}};
}

double speed_of(const Reading& reading) {
  if (reading.work.moved.value > 0) return moved_rate(reading).value;
  return reading.work.flops.value > 0 ? flop_rate(reading).value : 1 / time_each(reading).value;
}

const Reading& fastest_of(std::span<const Reading> readings) {
  return *std::ranges::max_element(readings, {}, speed_of);
}

Bytes in_whole(Bytes granule, Bytes size) { return granule * std::max<Count>(size.value / granule.value, 1); }

std::vector<Bytes> sizes_between(Bytes least, Bytes most, double per_doubling, Bytes granule) {
  std::vector<Bytes> sizes;
  for (double step = 0;; ++step) {
    const Bytes exact = std::min(scaled(least, std::exp2(step / per_doubling)), most);
    const Bytes size = in_whole(granule, exact);
    if (sizes.empty() || size > sizes.back()) sizes.push_back(size);
    if (exact == most) return sizes;
  }
}

Curve trace(Sweep sweep, std::string name, std::span<const Bytes> sizes,
            const std::function<Reading(Bytes)>& measure_at) {
  Curve curve{sweep, std::move(name)};
  for (const Bytes size : sizes) curve.points.push_back(measure_at(size));
  return curve;
}

void retrace(Curve& curve, Bytes largest, const std::function<Reading(Bytes)>& measure_at) {
  for (Reading& point : curve.points) {
    if (point.size <= largest) point = fastest_of(std::array{point, measure_at(point.size)});
  }
}

}  // namespace tierline
