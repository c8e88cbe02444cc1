#pragma once

#include <string>
#include <vector>

#include "tierline/profile/kernel_profile.hpp"

namespace tierline {

struct KernelChange {
  std::string name;
  std::optional<KernelStats> before;  ///< empty for a new kernel
  std::optional<KernelStats> after;
  Seconds growth;
  std::vector<std::string> reasons;
};

inline Count added_launches(const KernelChange& change) {
  return (change.after ? change.after->launches : 0) - (change.before ? change.before->launches : 0);
}

/// An optimization that lost what it gained.
struct Backfire {
  std::string kind;  ///< "fusion" or "quantization"
  std::string evidence;
};

struct KernelChanges {
  std::vector<KernelChange> kernels;  ///< the largest change of time first
  std::vector<Backfire> backfires;
};

/// Each list has a kernel's name once.
KernelChanges changes_between(const std::vector<KernelStats>& before, const std::vector<KernelStats>& after);

}  // namespace tierline
