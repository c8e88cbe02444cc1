#pragma once

#include <memory>
#include <string>
#include <thread>

#include "tierline/measure/survey.hpp"

namespace tierline::gpu {

/// Watches a GPU's clocks, power and throttling through NVML, which comes with the driver. Where that cannot
/// be loaded, they stay unknown.
class Monitor {
 public:
  explicit Monitor(const std::string& bus_id, const std::string& library = "libnvidia-ml.so.1");

  /// Stops watching, and adds what it saw.
  void record(Survey& survey);

 private:
  struct Watch;

  std::shared_ptr<Watch> m_watch;
  std::jthread m_watcher;
};

}  // namespace tierline::gpu
