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
};

/// The expected number of experts that get at least one of `tokens`.
double experts_touched(const ExpertBank& bank, double tokens);

}  // namespace tierline
