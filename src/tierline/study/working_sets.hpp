#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tierline/study/evaluation.hpp"

namespace tierline {

/// Data that is used together, on one device.
struct WorkingSet {
  std::string id;
  std::string description;
  Bytes size;
};

/// Of a model, at the end of its request.
std::vector<WorkingSet> working_sets(const Deployment& deployment, const Evaluation& evaluation);

/// Of a single operator: each tensor that is stored, and all of them together.
std::vector<WorkingSet> working_sets(const Program& program, const Step& step);

/// Whether `size` is within the nominal capacity of `cache`, if that is known.
std::optional<bool> fits_in(Bytes size, const Machine& machine, Resource cache);

}  // namespace tierline
