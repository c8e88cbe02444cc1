#pragma once

#include <map>
#include <string>
#include <vector>

#include "tierline/estimate/scope.hpp"
#include "tierline/estimate/timeline.hpp"

namespace tierline {

/// Sets or scales constants within a scope. A later one works on what the earlier ones have left.
struct Adjustment {
  Scope scope;
  std::vector<std::pair<Constant, double>> values;
  std::vector<std::pair<Constant, double>> factors;
  std::string source;  ///< the measurements, or the reasoning
  Count rows = 0;      ///< measurements within the scope; none if it is assumed
};

/// Estimates whose errors are alike.
enum class Subject : std::uint8_t {
  matmul,
  quantized_matmul,
  experts,
  attention,
  streaming,
  collective,
  engine_prefill,
  engine_decode,
  eager,
  llama_cpp_prefill,
  llama_cpp_decode,
  cpu_prefill,
  cpu_decode,
  served_ttft,  ///< of a server under load
  served_tpot,
  served_duration,
  training,
  torchtitan,  ///< whose runs differ far more among themselves
};
constexpr auto names_of(Subject /*tag*/) {
  return make_names("matmul", "quantized-matmul", "experts", "attention", "streaming", "collective",
                    "engine-prefill", "engine-decode", "eager", "llama.cpp-prefill", "llama.cpp-decode",
                    "cpu-prefill", "cpu-decode", "served-ttft", "served-tpot", "served-duration", "training",
                    "torchtitan");
}

/// Something in an estimate that no measurement covers.
enum class Doubt : std::uint8_t { device, architecture, engine, format, work, host, speculation, technique };
constexpr auto names_of(Doubt /*tag*/) {
  return make_names("device", "architecture", "engine", "format", "work", "host", "speculation", "technique");
}

/// How far off the estimates of one subject were, on measurements that the fit had not seen.
struct Evidence {
  Subject subject = Subject::matmul;
  Count rows = 0;
  double low = 1;                   ///< the 10th percentile of measured over estimated time
  double high = 1;                  ///< the 90th
  EnumMap<Doubt, double> widening;  ///< a factor on both sides, where such a thing could be left out; or zero
  std::vector<Scope> covered;       ///< each names one device, architecture, engine or kernel class
};

/// The releases of one engine from `since` to the next era have the same constants.
struct Era {
  EngineKind engine = EngineKind::vllm;
  Version since;
};

struct Calibration {
  std::vector<Adjustment> adjustments;
  std::vector<Evidence> evidence;
  std::vector<Era> eras;
  EnumMap<Doubt, double> least_widening;
  std::string name;  ///< of the user's file, if there is one on top
  std::string base;  ///< in a user's file: what identifies the built-in constants that it was fitted on
};

/// `base`, and then `layer`.
Calibration layered(Calibration base, const Calibration& layer);

Constants constants_for(const Calibration& calibration, const Platform& platform, KernelClass kernels);

Tuning tuning_for(const Calibration& calibration, const Platform& platform, const Chip& chip,
                  std::span<const KernelClass> classes);

/// The engine and the era of a release.
Scope era_of(const Calibration& calibration, const EngineRelease& release);

}  // namespace tierline
