#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tierline/reconcile/reconciliation.hpp"

namespace tierline {

/// What a gate can watch.
enum class Indicator : std::uint8_t {
  prefill,
  decode,
  request,
  kernel_time,
  collectives,
  host_transfer,
  bandwidth,
  reserved,
  fragmentation,
  occupancy,
  throttling,
  spills,
  uncoalesced,
  bank_conflicts,
  layout_copies,
  strided_access,
  unfused_kernels,
  fits,
};
constexpr auto names_of(Indicator /*tag*/) {
  return make_names("prefill", "decode", "request", "kernel_time", "collectives", "host_transfer",
                    "bandwidth", "reserved", "fragmentation", "occupancy", "throttling", "spills",
                    "uncoalesced", "bank_conflicts", "layout_copies", "strided_access", "unfused_kernels",
                    "fits");
}

enum class IndicatorUnit : std::uint8_t { seconds, bytes_per_second, bytes, ratio, count, flag };
constexpr auto names_of(IndicatorUnit /*tag*/) {
  return make_names("seconds", "bytes_per_second", "bytes", "ratio", "count", "flag");
}

constexpr IndicatorUnit unit_of(Indicator indicator) {
  if (indicator <= Indicator::host_transfer) return IndicatorUnit::seconds;
  if (indicator == Indicator::bandwidth) return IndicatorUnit::bytes_per_second;
  if (indicator == Indicator::reserved) return IndicatorUnit::bytes;
  if (indicator <= Indicator::throttling) return IndicatorUnit::ratio;
  return indicator == Indicator::fits ? IndicatorUnit::flag : IndicatorUnit::count;
}

constexpr bool is_better_higher(Indicator indicator) {
  return indicator == Indicator::bandwidth || indicator == Indicator::occupancy ||
         indicator == Indicator::fits;
}

/// A value in its unit. A count is a Count where it is whole.
using IndicatorQuantity = std::variant<Seconds, ByteRate, Bytes, Share, Count, Amount, bool>;
IndicatorQuantity quantity_of(Indicator indicator, double value);
std::string display(Indicator indicator, double value);

struct IndicatorValue {
  Indicator indicator = Indicator::request;
  std::string of;  ///< the tool, and the workload if it has several
  double value = 0;
  double noise = 0;  ///< its standard error, in the same unit
  bool is_estimate = false;
  std::map<std::string, double> causes;  ///< of a count, with their seconds
};

/// What some files say of one deployment. A trace's totals are for one of its marked steps, or else for all
/// of it.
struct Observed {
  std::vector<IndicatorValue> values;
  std::vector<KernelStats> kernels;  ///< of the first file that has any, one for each name
  Versions versions;
};

/// Files that measure the same thing are taken as repeats.
Observed observed_in(const Reconciliation& files);

/// For budgets, where there are no files.
std::vector<IndicatorValue> estimated_values(const Deployment& deployment);

}  // namespace tierline
