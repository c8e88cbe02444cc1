#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tierline/core/names.hpp"
#include "tierline/core/units.hpp"

/// A ledger that the user declares, in whole numbers. The constructors throw InputError for an invalid
/// record, and nothing can change one afterwards.
namespace tierline::declared {

enum class Tier : std::uint8_t { sram, hbm, interconnect, host };
constexpr auto names_of(Tier /*tag*/) { return make_names("sram", "hbm", "interconnect", "host"); }

/// What a device is declared to deliver.
class Contract {
 public:
  struct Terms {
    std::string scope;
    std::optional<std::string> example;  ///< marks figures that describe no real hardware
    Count compute_flops_per_s = 0;
    Bytes capacity;
    Count headroom_percent = 0;  ///< of capacity, held back
    EnumMap<Tier, Count> bytes_per_s;
  };

  explicit Contract(Terms terms);

  [[nodiscard]] const Terms& terms() const { return m_terms; }
  /// The SHA-256 of the terms in a canonical form, so comments and layout do not change it.
  [[nodiscard]] const std::string& id() const { return m_id; }

 private:
  Terms m_terms;
  std::string m_id;
};

struct Leg {
  std::string name;
  Tier tier = Tier::hbm;
  Bytes bytes;
};

/// What one token is declared to need.
class Workload {
 public:
  struct Terms {
    std::string scope;
    std::string phase;
    std::optional<std::string> contract_id;
    Count flops = 0;
    Bytes resident;
    std::optional<Count> latency_budget_us;
    std::vector<Leg> legs;
  };

  explicit Workload(Terms terms);

  [[nodiscard]] const Terms& terms() const { return m_terms; }
  /// The sum of the tier's legs.
  [[nodiscard]] Bytes bytes(Tier tier) const { return m_bytes[tier]; }

 private:
  Terms m_terms;
  EnumMap<Tier, Bytes> m_bytes;
};

}  // namespace tierline::declared
