#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tierline/gpu/runtime.hpp"
#include "tierline/kernels/device.hpp"
#include "tierline/measure/survey.hpp"

namespace tierline::gpu {

/// One kernel at one size. Its work is what it must move or compute, whatever its schedule.
struct KernelTiming {
  std::string name;  ///< a key for programs, such as "gemv_q4_0"
  std::string shape;
  Reading reading;
};

inline constexpr const char* tensor_gemm_name = "tensor_gemm";
inline constexpr const char* cublas_gemm_name = "cublas_gemm";

/// Checks the kernels behind open_device(), and times them at the sizes of a real model.
class KernelTrials {
 public:
  KernelTrials(int gpu, const SurveyScope& scope);

  /// The checks of every tile, the conformance suite, and then a task for each timing. They refer to this
  /// object.
  std::vector<Task> tasks();

  /// Of the tasks that have passed. A kernel that memory limits has no FLOPs, and any other no traffic.
  [[nodiscard]] const std::vector<KernelTiming>& timings() const { return m_timings; }
  /// What kept the sizes from being those of a real model.
  [[nodiscard]] std::vector<std::string> limits() const;

 private:
  using Shape = std::initializer_list<Count>;

  KernelTiming time_gemv(kernels::Type weights);
  KernelTiming time_decode_attention(kernels::Type cache);
  KernelTiming time_residual_norm();
  KernelTiming time_transposition(kernels::Type type);
  KernelTiming time_tensor_gemm();
  KernelTiming time_cublas_gemm();
  KernelTiming time_flash_attention(Count heads, Count tokens);
  KernelTiming timed(const kernels::Launch& launch, Shape shape, Bytes size, Flops flops = {});

  /// How many of `each` fill the working set; at least one.
  [[nodiscard]] Count fitting(Count each) const;
  [[nodiscard]] Count gemm_side() const;
  /// bf16, or fp16 on tensor cores without it.
  [[nodiscard]] kernels::Type tensor_type() const;

  std::unique_ptr<kernels::Device> m_device;
  Properties m_gpu;
  SurveyScope m_scope;
  Bytes m_room;         ///< the most that one trial's operands may take
  Bytes m_working_set;  ///< of a kernel that memory limits
  std::vector<KernelTiming> m_timings;
};

}  // namespace tierline::gpu
