#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tierline/profile/kernel_profile.hpp"

namespace tierline {

/// A time on a trace's clock. A double would round a Unix time to a quarter of a microsecond.
using Nanoseconds = std::int64_t;
inline Seconds as_seconds(Nanoseconds time) { return {static_cast<double>(time) / 1e9}; }

/// Gives each distinct text a small number, since a trace repeats a few names millions of times.
class NameTable {
 public:
  std::uint32_t id_of(std::string_view name);
  [[nodiscard]] const std::string& operator[](std::uint32_t id) const { return m_names[id]; }
  [[nodiscard]] std::size_t size() const { return m_names.size(); }

  NameTable() = default;
  NameTable(NameTable&&) = default;
  NameTable& operator=(NameTable&&) = default;
  NameTable(const NameTable&) = delete;
  NameTable& operator=(const NameTable&) = delete;
  ~NameTable() = default;

 private:
  std::deque<std::string> m_names;
  std::unordered_map<std::string_view, std::uint32_t> m_ids;  ///< views of those
};

inline constexpr std::uint32_t no_index = std::numeric_limits<std::uint32_t>::max();

/// How a kernel was launched, or what a copy moved. Zero is unknown.
struct LaunchShape {
  Count blocks = 0;
  Count threads = 0;
  Count registers = 0;
  Count shared = -1;  ///< negative if it is unknown
  Count bytes = 0;    ///< of a copy, or of a collective's buffer

  friend auto operator<=>(const LaunchShape&, const LaunchShape&) = default;
};

/// Work on a device. It is narrow, since there can be millions.
struct Activity {
  enum class Kind : std::uint8_t { kernel, host_copy, device_copy, fill };
  static constexpr Nanoseconds never = std::numeric_limits<Nanoseconds>::min();

  Nanoseconds start = 0;
  Nanoseconds end = 0;
  Nanoseconds launched = never;  ///< when the host called for it
  std::uint32_t name = 0;
  std::uint32_t shape = 0;
  std::uint32_t op = no_index;  ///< the innermost that launched it
  std::uint32_t stream = 0;
  std::uint32_t device = 0;
  Kind kind = Kind::kernel;
};

/// One input of an operator. A list of tensors gives one for each.
struct TensorNote {
  std::vector<Count> sizes;
  std::vector<Count> strides;  ///< empty if they were not recorded
  std::string type;            ///< "c10::BFloat16", "Scalar"
  std::string value;           ///< of a flag or a list of numbers
};

/// An operator on a thread of the host.
struct HostOp {
  Nanoseconds start = 0;
  Nanoseconds end = 0;
  std::uint32_t name = 0;
  std::uint32_t inputs = no_index;
  std::uint32_t thread = 0;
  std::uint32_t parent = no_index;
};

/// What vLLM says of a step as it starts it.
struct StatedStep {
  struct Requests {
    Count sequences = 0;
    Count tokens = 0;
    std::optional<Count> context;  ///< of them all, with those tokens
  };

  Nanoseconds start = 0;
  Requests prompts;
  Requests decoding;
};

/// What one process did, in order of time.
struct DeviceTrace {
  NameTable names;
  std::deque<Activity> activities;  ///< by device, and then by start
  std::vector<LaunchShape> shapes;
  std::map<LaunchShape, std::uint32_t> shape_ids;
  std::deque<HostOp> ops;  ///< by thread, and then by start; the outer before the inner
  std::vector<std::vector<TensorNote>> inputs;
  std::vector<Nanoseconds> waits_ended;  ///< when calls returned that wait for the device, in order
  std::map<std::uint32_t, DeviceHints> devices;
  std::optional<Count> rank;
  Count steps = 0;
  std::vector<StatedStep> stated_steps;  ///< in order
  Versions versions;
  bool is_cpu = false;  ///< its operators have been taken for its activities
  std::optional<Bytes> peak_allocated;
  std::optional<Bytes> peak_reserved;
};

std::uint32_t shape_id(DeviceTrace& trace, const LaunchShape& shape);

/// Of a copy, from the name that CUDA's and ROCm's tools give it.
Activity::Kind kind_of_copy(std::string_view name);

void sort_activities(DeviceTrace& trace);

}  // namespace tierline
