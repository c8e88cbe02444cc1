#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tierline/core/names.hpp"
#include "tierline/measure/harness.hpp"

namespace tierline {

/// Ways through memory in order. Triad is a = b + s c.
enum class Stream : std::uint8_t { read, write, copy, triad };
constexpr auto names_of(Stream /*tag*/) { return make_names("read", "write", "copy", "triad"); }

constexpr Count arrays_in(Stream stream) { return EnumMap<Stream, Count>{{1, 1, 2, 3}}[stream]; }

/// What one repetition does.
struct Work {
  Traffic payload;    ///< what the program asked for: a copy's bytes count once
  Traffic moved;      ///< loaded and stored: a copy's bytes count twice
  Traffic allocated;  ///< lines that a cache is assumed to fetch before they are overwritten
  Flops flops;
  Count operations = 1;  ///< loads, launches or messages, where the time of each is what matters
};

/// A pass over arrays of `array` bytes each.
Work stream_work(Stream stream, Traffic array, bool stores_allocate);

/// One timed point.
struct Reading {
  std::string kernel;
  Bytes size;         ///< the working set of all threads, or one message
  Count threads = 0;  ///< of a CPU
  Bytes stride;
  Work work;
  Statistics time;
};

inline ByteRate payload_rate(const Reading& reading) { return reading.work.payload / reading.time.median; }
inline ByteRate moved_rate(const Reading& reading) { return reading.work.moved / reading.time.median; }
inline ByteRate traffic_rate(const Reading& reading) {
  return (reading.work.moved + reading.work.allocated) / reading.time.median;
}
inline FlopRate flop_rate(const Reading& reading) { return reading.work.flops / reading.time.median; }
inline Seconds time_each(const Reading& reading) {
  return reading.time.median / static_cast<double>(reading.work.operations);
}

/// Bytes, else FLOPs, else operations in a second: for comparing readings of one kind.
double speed_of(const Reading& reading);

/// Of one reading or more.
const Reading& fastest_of(std::span<const Reading> readings);

/// The sweep that a curve belongs to. Curves of one sweep share their axes.
enum class Sweep : std::uint8_t {
  bandwidth,  ///< against working set
  latency,    ///< against working set
  threads,    ///< bandwidth of main memory against threads
  stride,
  banks,     ///< bandwidth of shared memory against stride
  transfer,  ///< time against message size
};
constexpr auto names_of(Sweep /*tag*/) {
  return make_names("bandwidth", "latency", "threads", "stride", "banks", "transfer");
}

struct Curve {
  Sweep sweep = Sweep::bandwidth;
  std::string name;
  std::vector<Reading> points;
};

/// Rounds down, but not to nothing.
Bytes in_whole(Bytes granule, Bytes size);

/// Sizes from `least` to `most` at even ratios, in whole `granule`s. The last is `most`.
std::vector<Bytes> sizes_between(Bytes least, Bytes most, double per_doubling, Bytes granule = {1});

Curve trace(Sweep sweep, std::string name, std::span<const Bytes> sizes,
            const std::function<Reading(Bytes)>& measure_at);

/// Measures again the points up to `largest`, and keeps the faster of each pair: a disturbance on a slope
/// would pass for a plateau, and rarely strikes twice.
void retrace(Curve& curve, Bytes largest, const std::function<Reading(Bytes)>& measure_at);

}  // namespace tierline
