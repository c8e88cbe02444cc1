#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tierline/measure/survey.hpp"

namespace tierline {

/// From one rank's brief probe of its GPU, or else of its CPU. It can be sent to another as it is.
struct RankFigures {
  Count units = 0;
  std::optional<ByteRate> memory;
  std::optional<FlopRate> arithmetic;  ///< fp16 on a GPU that has cuBLAS, else fp32
  Precision precision = Precision::fp32;
  std::optional<ByteRate> from_first;  ///< of a large message between rank 0 and this one
  bool is_noisy = false;
};

struct RankSummary : RankFigures {
  std::string host;
  std::string processor;
};

RankSummary summary_of(const Survey& survey, std::string host);

/// What a job of several ranks measured.
struct Cluster {
  std::string library;  ///< the MPI in use
  std::vector<RankSummary> ranks;
  std::vector<Curve> curves;
  std::optional<Curve> network;  ///< the one of them that a device file takes, if the job spans hosts
  std::vector<Check> checks;
};

/// For each rank, such as "memory at 62% of the median", or nothing. A link is compared only with others that
/// stay in rank 0's host, or with others that leave it.
std::vector<std::string> describe_slowness(std::span<const RankSummary> ranks);

}  // namespace tierline
