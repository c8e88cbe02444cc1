#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "tierline/engine/version.hpp"
#include "tierline/estimate/kernel_class.hpp"

namespace tierline {

/// The classes that a device belongs to, from the widest to the device itself.
enum class Kinship : std::uint8_t { kind, vendor, memory, architecture, product, own };
constexpr auto names_of(Kinship /*tag*/) {
  return make_names("kind", "vendor", "memory", "architecture", "product", "own");
}

/// What work runs on, as far as constants depend on it.
struct Platform {
  EnumMap<Kinship, std::string>
      device;               ///< "accelerator", "nvidia", "hbm", "sm90", "h100-sxm"; empty where unknown
  bool is_altered = false;  ///< the user has changed its rates, and its own name says how
  bool is_probed = false;   ///< its rates were measured, and are not the maker's peaks
  std::optional<EngineRelease> engine;
  bool whole_model = false;  ///< otherwise one operator is timed alone

  friend auto operator<=>(const Platform& a, const Platform& b) {
    return std::tie(a.device.values, a.is_probed, a.engine, a.whole_model) <=>
           std::tie(b.device.values, b.is_probed, b.engine, b.whole_model);
  }
};

Platform platform_of(const Machine& machine, std::optional<EngineRelease> engine, bool whole_model);

/// The device that a measurement speaks for.
inline const std::string& measured_device(const Platform& platform) {
  return platform.device[platform.is_altered ? Kinship::own : Kinship::product];
}

inline bool is_cpu(const Platform& platform) { return platform.device[Kinship::kind] == "cpu"; }

inline bool trains(const Platform& platform) {
  return platform.engine && purpose_of(platform.engine->kind) == Purpose::training;
}

/// "server" for the GPU servers, and "trainer" for those that train; any other has its own name.
std::string_view group_of(EngineKind engine);

/// Where constants hold. What is empty restricts nothing.
struct Scope {
  std::string device;  ///< any of a Platform's names, or "probed"
  std::string engine;  ///< or a group of them
  Version since;
  Version before;
  std::string part;     ///< or a group of them
  std::string variant;  ///< or a group of them
  bool whole_model = false;

  friend auto operator<=>(const Scope&, const Scope&) = default;
};

/// "vllm from 0.8 before 0.14".
std::string releases_in(const Scope& scope);

bool holds_on(const Scope& scope, const Platform& platform);
bool holds_for(const Scope& scope, KernelClass kernels);

}  // namespace tierline
