#pragma once

#include "tierline/diagnose/kernel_limits.hpp"
#include "tierline/profile/recording.hpp"

namespace tierline {

inline constexpr const char* collect_counters =
    "ncu --set full --metrics l1tex__t_bytes.sum,lts__t_bytes.sum --launch-count 50 --csv --page raw PROGRAM "
    "> ncu.csv";

/// Of kernels that were timed or counted one by one.
Diagnosis diagnose_kernels(const std::vector<KernelReading>& kernels, const KernelProfile& profile,
                           Tool tool);

/// What the counters of these kernels leave open, with the command of the device's vendor that collects it.
std::vector<OpenQuestion> missing_counters(const std::vector<KernelReading>& kernels, bool is_amd);

}  // namespace tierline
