#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tierline/core/units.hpp"

/// The CUDA runtime without its headers. Every call is checked, and a failure throws InputError. Work goes to
/// one stream on the selected GPU, and is only queued unless its comment says otherwise.
namespace tierline::gpu {

struct Properties {
  std::string name;
  std::string bus_id;
  int major = 0;
  int minor = 0;
  Count sms = 0;
  Bytes shared_memory;        ///< of one SM
  Bytes block_shared_memory;  ///< the most that one block can ask for
  Bytes l2;
  Bytes memory;
  bool is_integrated = false;
};

/// Its compute capability, times ten.
inline int capability_of(const Properties& gpu) { return (10 * gpu.major) + gpu.minor; }

/// How many GPUs this process can use, and if none, why.
struct Census {
  int gpus = 0;
  std::string absence;
};

Census take_census();
Properties properties_of(int gpu);
/// Such as "CUDA 13.0, on a driver for 13.1".
std::string runtime_version();

void select(int gpu);
Bytes free_memory();
/// Lets the selected GPU reach `peer` directly, if the hardware can.
bool enable_peer(int peer);

enum class Space : std::uint8_t { device, pinned_host };

class Buffer {
 public:
  explicit Buffer(Bytes size, Space space = Space::device);

  [[nodiscard]] Bytes size() const { return m_size; }

  template <class T = std::uint32_t>
  [[nodiscard]] T* as(Bytes offset = {}) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(m_data.get()) + offset.value);
  }

 private:
  Bytes m_size;
  std::shared_ptr<void> m_data;
};

/// Between any two kinds of memory.
void copy(void* to, const void* from, Bytes size);
void set_bytes(void* to, std::uint8_t value, Bytes size);
/// Waits for all that is queued.
void finish();

/// Waits for the copy.
template <class T>
std::vector<T> download(const T* from, Count count) {
  std::vector<T> values(static_cast<std::size_t>(count));
  copy(values.data(), from, Bytes{sizeof(T)} * count);
  finish();
  return values;
}

/// The time on the GPU's clock between the start and the end of what `queue` queues. Waits for that.
Seconds time_on_device(const std::function<void()>& queue);

/// The same for each of several pieces, which are queued back to back.
std::vector<Seconds> time_each_on_device(std::span<const std::function<void()>> pieces);

/// A trial's run, of work that is queued once for each repetition.
std::function<Seconds(Count)> repeated_on_device(const std::function<void()>& queue);

/// Records what `queue` queues as a graph, and returns a function that launches it.
std::function<void()> capture(const std::function<void()>& queue);

}  // namespace tierline::gpu
