#pragma once

#include "tierline/program/routing.hpp"

namespace tierline {

// Every layer waits for its busiest expert-parallel rank. These are expected values for that rank, in a step
// of `tokens`. With one part they are the whole layer's.

double busiest_experts(const ExpertBank& bank, double tokens);

/// Pairs of a token and an expert.
double busiest_rows(const ExpertBank& bank, double tokens);

}  // namespace tierline
