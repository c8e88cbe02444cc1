#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tierline/diagnose/kernel_names.hpp"
#include "tierline/profile/device_trace.hpp"

namespace tierline {

/// Launching a kernel takes the host some tens of microseconds.
inline constexpr Nanoseconds longest_launch = 100'000;

/// Why a device had nothing to do.
enum class Pause : std::uint8_t {
  queued,        ///< the next kernel had been launched already
  launching,     ///< the host was a little late with it
  synchronized,  ///< and had just waited for the device
  host_work,     ///< or was long about something else
  unexplained,   ///< the trace has no launch for it
};
constexpr auto names_of(Pause /*tag*/) {
  return make_names("queued", "launching", "synchronized", "host_work", "unexplained");
}

/// Some events of one sort, with what most of their time goes to.
struct Tallied {
  Count count = 0;
  Seconds time;
  std::map<std::string, Seconds> by_cause;
};
/// The cause with most time, and that time.
std::pair<std::string, Seconds> main_cause(const Tallied& tallied);

/// The calls of one operator with the same inputs, and the time of what they launched.
struct OperatorCalls {
  std::string name;
  std::vector<TensorNote> inputs;
  Count calls = 0;
  Seconds time;
  bool is_layout_copy = false;
  bool avoids_tensor_cores = false;
};

/// The input that an element-wise operator reads with strides, if any. A copy of layout is meant to.
const TensorNote* strided_input(const OperatorCalls& calls);

/// What one device did, small enough to keep for many ranks. Times that could overlap are unions.
struct TraceAnalysis {
  std::optional<Count> rank;
  DeviceHints device;
  bool is_cpu = false;  ///< then its operators stand for kernels
  Count steps = 0;
  std::optional<Bytes> peak_allocated;
  std::optional<Bytes> peak_reserved;

  Seconds span;  ///< from its first work to its last
  Seconds busy;
  Seconds computing;            ///< in anything but collectives and copies with the host
  Seconds exposed_collectives;  ///< with none of that beside them
  Seconds exposed_copies;       ///< with nothing else beside them
  Seconds overlap_in_streams;
  EnumMap<Pause, Tallied> pauses;
  EnumMap<KernelKind, Seconds> by_kind;  ///< sums

  Tallied host_copies;
  Traffic host_copy_bytes;
  Tallied layout_copies;
  Tallied chains;  ///< with the time that fusing each could save
  Count chained_kernels = 0;
  Tallied small_grids;               ///< with the time that their idle units stand for
  std::vector<Seconds> collectives;  ///< each that all ranks take part in, in order

  std::vector<KernelStats> kernels;  ///< by name, with the launch that took most of its time
  std::vector<OperatorCalls> operators;
};

/// Where a trace has no work on a device, its operators that do work become its activities.
void take_operators_for_kernels(DeviceTrace& trace);

DeviceHints hints_for(const DeviceTrace& trace, std::uint32_t device);

/// Activities that follow each other on one device.
struct Stretch {
  std::size_t first = 0;
  std::size_t end = 0;
  bool has_lead_in = false;  ///< it starts when the activity before it ends
};

/// Of some stretches of one device, in order, as if nothing lay between them.
TraceAnalysis analyze(const DeviceTrace& trace, std::span<const Stretch> stretches);

/// One for each device with work, or else one for the host's own operators, if it has any.
std::vector<TraceAnalysis> analyze(DeviceTrace trace);

}  // namespace tierline
