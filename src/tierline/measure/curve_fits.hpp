#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tierline/measure/reading.hpp"

/// What the shape of a curve says about the hardware.
namespace tierline {

/// A cache, as a curve against working set shows it.
struct FoundCache {
  Bytes size;       ///< where the curve leaves its plateau for a slower one
  Reading typical;  ///< from the plateau
};

/// Innermost first. The curve must end in main memory. Plateaus under `least_step` apart are taken for one.
std::vector<FoundCache> find_caches(std::span<const Reading> curve, Factor least_step = {1.25});

/// One of `found` for each of the `reported` sizes, or nothing where the curve shows none.
std::vector<std::optional<FoundCache>> match_caches(std::span<const FoundCache> found,
                                                    std::span<const Bytes> reported);

/// Time = latency + bytes / bandwidth.
struct LinkFit {
  std::optional<Seconds> latency;  ///< unknown if the line passes under zero
  ByteRate bandwidth;
  Share worst_miss;  ///< of the line, at any point
};

/// Short messages decide the latency, as in least squares of relative error; long ones decide the bandwidth,
/// as in plain least squares. Either fit alone would let the sizes that stay in a cache bend the other end.
/// Nothing if time does not grow with the payload.
std::optional<LinkFit> fit_link(std::span<const Reading> points);

}  // namespace tierline
