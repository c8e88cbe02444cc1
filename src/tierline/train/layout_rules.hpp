#pragma once

#include <optional>
#include <string>

#include "tierline/train/training.hpp"

namespace tierline {

bool is_possible(const Training& training, const TrainingLayout& layout);

/// Throws InputError, offering the nearest that work, unless `layout` is possible and divides `devices`.
void require_possible(const Training& training, const TrainingLayout& layout,
                      std::optional<Count> devices = {});

/// Whether it takes no more hosts than its devices would fill.
bool fills_its_hosts(const Training& training, const TrainingLayout& layout);

/// The flags that turn one layout into the other.
std::string flags_between(const TrainingLayout& from, const TrainingLayout& to);

/// Those that give `layout` whatever the engine's defaults are.
std::string flags_of(const TrainingLayout& layout);

/// In rising order.
std::vector<Count> divisors_of(Count number);

}  // namespace tierline
