#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tierline/core/integer.hpp"

namespace tierline {

/// How a router is assumed to spread tokens over experts.
struct Routing {
  enum class Kind : std::uint8_t {
    uniform,    ///< each token draws its experts independently
    balanced,   ///< round-robin: the most experts that a step can touch
    power_law,  ///< loads follow a truncated power law with `exponent`
  };

  Kind kind = Kind::uniform;
  double exponent = 0;
};

/// "uniform", "balanced" or "power-law:1.2".
Routing parse_routing(std::string_view text);
std::string name_of(const Routing& routing);

/// One matrix for each of `experts`, of which a token uses `top_k`.
struct ExpertBank {
  Count experts = 1;
  Count top_k = 1;
  Routing routing;
  Count parts = 1;  ///< expert-parallel ranks, each of which holds whole experts
};

/// On the rank that holds most.
inline Count experts_held(const ExpertBank& bank) { return ceil_div(bank.experts, bank.parts); }

/// The expected number of experts that get at least one of `tokens`.
double experts_touched(const ExpertBank& bank, double tokens);

/// The variance of one expert's load, in a step of `tokens`.
double load_variance(const ExpertBank& bank, double tokens);

/// The chance that a token has an expert among `experts` given ones.
double chance_of_any(const ExpertBank& bank, Count experts);

}  // namespace tierline
