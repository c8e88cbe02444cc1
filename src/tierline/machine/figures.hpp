#pragma once

#include <string>
#include <variant>
#include <vector>

#include "tierline/machine/machine.hpp"

namespace tierline {

/// A figure of a machine, under its key in a device file.
struct NamedFigure {
  std::string key;
  Figure<std::variant<Count, std::string, Bytes, ByteRate, FlopRate, Seconds>> figure;
};

/// Every figure that is known.
std::vector<NamedFigure> figures_of(const Machine& machine);

/// Whether no source stands behind a figure of this confidence.
constexpr bool is_doubtful(Confidence confidence) {
  return confidence == Confidence::assumed || confidence == Confidence::unverified;
}

}  // namespace tierline
