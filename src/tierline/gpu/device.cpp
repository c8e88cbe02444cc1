#include "tierline/gpu/device.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "tierline/core/overloaded.hpp"
#include "tierline/gpu/launches.hpp"
#include "tierline/gpu/runtime.hpp"

namespace tierline::gpu {
namespace {

namespace on_gpu = kernels::on_gpu;

/// Sets a variable for as long as it lives.
template <class T>
class Setting {
 public:
  Setting(T& variable, T value) : m_variable(variable), m_before(std::exchange(variable, value)) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { m_variable = m_before; }

 private:
  T& m_variable;
  T m_before;
};

/// In whole vectors of 16 bytes, since the integer GEMV loads every vector that a row touches.
std::shared_ptr<void> allocate_in(Space space, Bytes size) {
  constexpr Bytes vector{16};
  const auto buffer =
      std::make_shared<Buffer>(vector * std::max<Count>(ceil_div(size.value, vector.value), 1), space);
  return {buffer, buffer->as<std::byte>()};
}

class CudaDevice final : public kernels::Device {
 public:
  explicit CudaDevice(const Properties& gpu)
      : m_name(gpu.name),
        m_target{.capability = capability_of(gpu),
                 .sms = gpu.sms,
                 .shared_bytes = gpu.block_shared_memory.value,
                 .workspace = [this](Count bytes) { return workspace({bytes}); }} {}

  [[nodiscard]] kernels::Traits traits() const override {
    return {.name = m_name, .is_gpu = true, .granule = {32}};
  }
  [[nodiscard]] Bytes free_memory() const override { return gpu::free_memory(); }
  std::shared_ptr<void> allocate(Bytes size) override { return allocate_in(Space::device, size); }
  std::shared_ptr<void> allocate_on_host(Bytes size) override {
    return allocate_in(Space::pinned_host, size);
  }

  [[nodiscard]] Schedule schedule_for(const kernels::Launch& launch) const override {
    return std::visit(
        [&]<class Kernel>(const Kernel& kernel) {
          if constexpr (requires { kernel.schedule; }) {
            Kernel unscheduled = kernel;
            unscheduled.schedule.reset();
            return on_gpu::schedule_for(unscheduled, m_target);
          } else {
            return Schedule{};
          }
        },
        launch);
  }

  void run(const kernels::Launch& launch) override {
    std::visit(
        Overloaded{
            [&](const auto& kernel) { on_gpu::run(kernel, m_target); },
            [&](const kernels::Argmax& argmax) { on_gpu::run_argmax(argmax.input, argmax.result, m_target); },
            [](const kernels::Copy& bytes) { copy(bytes.to, bytes.from, bytes.size); },
        },
        launch);
  }

  void finish() override { gpu::finish(); }

  std::vector<Seconds> time_each(std::span<const Work> pieces) override {
    return time_each_on_device(pieces);
  }

  Work record(const Work& work) override {
    const Setting recording(m_is_recording, true);
    const Setting<on_gpu::NumberCount*> not_counting(m_target.counts, nullptr);
    // The graph points into this workspace, and knows of no counts.
    return [this, work, graph = capture(work), held = m_workspace] {
      (m_target.counts != nullptr || m_is_recording ? work : graph)();
    };
  }

  Bytes count_bytes(const Work& work) override {
    constexpr auto types = every<kernels::Type>;
    const Buffer counts(Bytes{sizeof(on_gpu::NumberCount)} * types.size());
    set_bytes(counts.as(), 0, counts.size());
    const Setting counting(m_target.counts, counts.as<on_gpu::NumberCount>());
    work();
    const auto numbers = download(m_target.counts, types.size());
    Bytes total;
    for (std::size_t i = 0; i < types.size(); ++i)
      total += {kernels::row_bytes(types[i], static_cast<Count>(numbers[i]))};
    return total;
  }

 private:
  void* workspace(Bytes size) {
    if (size <= m_workspace_size) return m_workspace.get();
    if (m_is_recording) throw std::logic_error("work must run once before it is recorded");
    finish();
    // Doubling keeps a context that grows by a token from allocating at every step.
    const Bytes grown = std::max(size, m_workspace_size * 2);
    m_workspace = allocate(grown);
    m_workspace_size = grown;
    return m_workspace.get();
  }

  std::string m_name;
  on_gpu::Target m_target;
  std::shared_ptr<void> m_workspace;
  Bytes m_workspace_size;
  bool m_is_recording = false;
};

}  // namespace

std::unique_ptr<kernels::Device> open_device(int gpu) {
  select(gpu);
  return std::make_unique<CudaDevice>(properties_of(gpu));
}

}  // namespace tierline::gpu
