#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tierline/core/integer.hpp"
#include "tierline/engine/engine.hpp"

namespace tierline {

/// Without zeros at the end, so that versions compare as their releases do.
using Version = std::vector<Count>;

/// The leading numbers of "0.19.0", "v0.6.3.post1", "1.0.0rc3" or "b7941".
Version parse_version(std::string_view text);
std::string name_of(const Version& version);

struct EngineRelease {
  EngineKind kind = EngineKind::vllm;
  Version version{max_count};  ///< by default, later than any

  friend auto operator<=>(const EngineRelease&, const EngineRelease&) = default;
};

/// NAME or NAME@VERSION.
EngineRelease parse_release(std::string_view reference, Purpose purpose = Purpose::inference);

}  // namespace tierline
