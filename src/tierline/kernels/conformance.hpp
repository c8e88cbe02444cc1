#pragma once

#include <vector>

#include "tierline/kernels/device.hpp"
#include "tierline/measure/tasks.hpp"

namespace tierline::kernels {

/// Tasks that run every kernel of `device` on small, odd shapes of every type, and check each result. A
/// task's name starts with its kernel's: "gemv", "gemm", "attention", "transpose", "row pass" or "argmax".
std::vector<Task> conformance_tasks(Device& device);

}  // namespace tierline::kernels
