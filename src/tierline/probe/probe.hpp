#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tierline/probe/cluster.hpp"

namespace tierline {

/// All that one run of `tierline probe` measured.
struct Probe {
  Depth depth = Depth::full;
  std::string host;
  std::string date;
  Survey cpu;
  std::optional<Survey> gpu;
  std::string gpu_absence;  ///< why there is none, unless none was wanted
  std::optional<Cluster> cluster;
};

/// The processor that a model would run on.
inline const Survey& device_of(const Probe& probe) { return probe.gpu ? *probe.gpu : probe.cpu; }

/// Such as "Xeon 8358, 8 threads", or the name of a GPU.
std::string device_name(const Survey& survey);

/// The catalogue's entry for this very GPU. A slice of one, or a variant under the same name, has none.
const Machine* datasheet_for(const Survey& survey);

/// Sentences on what failed, on noise, and on what kept the probe from the whole machine.
std::vector<std::string> doubts_about(const Probe& probe);

/// Whether it has the figures that every device needs.
bool describes_a_device(const Probe& probe);

}  // namespace tierline
