#include "tierline/estimate/call_time.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace tierline {
namespace {

using enum Constant;

constexpr double nano = 1e-9;
constexpr double micro = 1e-6;

constexpr double squared(double value) { return value * value; }

/// A maximum with a rounded knee, for two limits on one activity.
Seconds longer(Seconds a, Seconds b) {
  return {std::sqrt(std::sqrt(squared(squared(a.value)) + squared(squared(b.value))))};
}

/// A minimum with a rounded knee.
Seconds shorter(Seconds a, Seconds b) {
  const double norm = std::sqrt(squared(a.value) + squared(b.value));
  return {norm > 0 ? a.value * b.value / norm : 0};
}

/// `count` blocks take this many times as long as one does, on `units` that each run one at a time.
double waves_of(double count, double units, double lost) {
  const double even = std::max(count / units, 1.0);
  return even + (std::min(lost, 1.0) * (std::ceil(even) - even));
}

/// The formulas, for one kernel class on one chip.
struct Formulas {
  const Chip& chip;
  const Constants& c;
  double most_of_peak;  ///< of the memory's rate, before the slowdown

  [[nodiscard]] Seconds launch() const { return {c[latency_us] * micro}; }

  /// What comes round again after `between` bytes is found in the caches, as far as they hold that much.
  [[nodiscard]] Seconds moving(Traffic bytes, Traffic between) const {
    const double reach = squared(c[cache_reach] * chip.cache.value);
    const double hits = reach > 0 ? reach / (reach + squared(between.value)) : 0;
    const double cost = hits > 0 ? 1 - hits + (hits / c[cache_speed]) : 1;
    return bytes * cost / (chip.bandwidth * std::min(c[bandwidth], most_of_peak));
  }
  [[nodiscard]] Seconds moving(Traffic bytes) const { return moving(bytes, bytes); }

  /// A unit has only so many loads in flight, so a kernel of few blocks cannot fill the bus.
  [[nodiscard]] Seconds drawing(Traffic bytes, double blocks) const {
    if (c[unit_gb_s] == 0) return {};
    return bytes / ByteRate{c[unit_gb_s] / nano * std::min(blocks, chip.units)};
  }

  /// The clock drops when the units would draw more than the device's power.
  [[nodiscard]] Seconds powering(Flops work, const ArithmeticRate& rate) const {
    constexpr double pico = 1e-12;
    constexpr double most_saved = 0.4;
    if (chip.watts == 0 || c[energy_pj] == 0) return {};
    const double sustained = work.value * c[energy_pj] * pico * rate.width / chip.watts;
    const double burst = c[burst_us] * micro;
    return {burst > 0 ? sustained * (1 - (most_saved * burst / (burst + sustained))) : sustained};
  }

  [[nodiscard]] Seconds on_vector_units(double operations) const {
    return Flops{operations} / chip.vector_peak;
  }

  /// A library picks the fastest of its tiles: large ones run at the full rate, and small ones waste less on
  /// padding and on the last wave. An expert's rows vary, so on average half of its last tile is padding.
  [[nodiscard]] Seconds in_tiles(const ProductCall& call) const {
    static constexpr std::array<std::array<double, 2>, 7> tiles{
        {{16, 64}, {32, 64}, {64, 64}, {64, 128}, {128, 128}, {128, 192}, {128, 256}}};
    const FlopRate unit_rate = call.rate.peak * c[compute] / chip.units;
    const double rows = call.m / call.matrices;
    Seconds best{std::numeric_limits<double>::infinity()};
    for (const auto& [usual_height, width] : tiles) {
      const double height = std::max(usual_height, c[least_rows]);
      const double down =
          std::max(1.0, call.matrices > 1 ? (rows / height) + c[padding]
                                          : std::ceil(rows / usual_height) * usual_height / height);
      const double count = call.matrices * down * std::ceil(call.n / width);
      const double parts = std::clamp(chip.units / count, 1.0, std::max(c[splits], 1.0));
      const double loads = (128 / height) + (128 / width) - 1.5;
      const Flops tile{2 * height * width * ((call.k / parts) + c[prologue]) *
                       (1 + (c[small_tiles] * loads))};
      // No kernel takes less than one tile does.
      if (const Seconds one = tile / unit_rate; one < best)
        best = std::min(best, one * waves_of(count * parts, chip.units, c[waves]));
    }
    return longer(best, powering({2 * call.m * call.n * call.k}, call.rate));
  }

  CallTime operator()(const ProductCall& call) const {
    constexpr double columns_of_block = 64;
    const double elements = call.matrices * call.n * call.k;
    const double blocks =
        call.matrices * std::ceil(call.n / columns_of_block) * std::ceil(call.m / call.matrices / 128);
    const Traffic activations = call.input + call.output;
    const Seconds memory = longer(moving(call.weights, call.between + activations) + moving(activations),
                                  drawing(call.weights, blocks * std::max(c[splits], 1.0)));
    const Seconds unpacking = on_vector_units(elements * c[vector_work]);
    Seconds busy = overlapped(memory, in_tiles(call) + unpacking, c[exposed]) +
                   moving(Traffic{elements * c[widening_bytes]});
    if (c[vector_rate] > 0) {
      const Seconds untiled = on_vector_units(2 * call.m * call.n * call.k / c[vector_rate]);
      busy = std::min(busy, overlapped(memory, untiled + unpacking, c[exposed]));
    }
    const Seconds passes = (moving(call.input) * c[input_passes]) + (moving(call.output) * c[output_passes]) +
                           (moving(call.sorted) * c[sort_passes]);
    return {longer(busy, {call.k * c[depth_ns] * nano}) + passes, launch()};
  }

  /// A block walks all the keys for a tile of queries. A short tile takes in the other heads of its KV head,
  /// and where blocks are few each walks a part of the keys.
  CallTime operator()(const AttentionCall& call) const {
    constexpr double tile_rows = 128;
    constexpr double least_keys = 128;
    const double sharing = call.heads / call.kv_heads;
    const double whole_blocks =
        call.sequences * call.kv_heads * std::ceil(call.queries * sharing / tile_rows);
    // A short turn on a long cache is split as a step of decode is.
    const double for_turn =
        call.queries > most_decode_queries ? std::min(call.keys / call.queries / 8, 16.0) : 1;
    const double most_parts = std::clamp(call.keys / least_keys, 1.0, std::max({c[splits], for_turn, 1.0}));
    const double parts = std::clamp(chip.units / whole_blocks, 1.0, most_parts);
    const double blocks = whole_blocks * parts;
    const double idle = waves_of(blocks, chip.units, c[waves]) * chip.units / blocks;

    const Flops work = call.work + ((call.padded_work - call.work) * c[padding]);
    const Seconds arithmetic = longer(
        ((work / (call.rate.peak * c[compute])) + on_vector_units(call.scores * c[vector_work])) * idle,
        powering(call.work, call.rate));
    const Traffic loaded = call.cache * (1 + (c[rereads] * (sharing - 1)));
    const Seconds memory = longer(moving(loaded, call.between), drawing(loaded, chip.units) * idle);
    const Seconds starting{c[block_ns] * nano * whole_blocks / chip.units};
    const Seconds passes =
        (moving(call.activations) * c[input_passes]) + moving({call.scores * c[score_bytes]});
    const Seconds walking{call.keys / parts * c[depth_ns] * nano};
    return {longer(overlapped(memory, arithmetic, c[exposed]), walking) + starting + passes, launch()};
  }

  CallTime operator()(const StreamingCall& call) const {
    const Traffic bytes = call.bytes + (call.spared * c[unfused]);
    return {overlapped(longer(moving(bytes), drawing(bytes, chip.units)), call.arithmetic / c[compute],
                       c[exposed]),
            launch() * (call.launches + (call.fused * c[unfused]))};
  }

  /// A library has three protocols, each with more latency and more bandwidth than the last, and takes the
  /// fastest. So a slower one loses in proportion to the size, up to the latency that the next would add.
  CallTime operator()(const TransferCall& call) const {
    const double hops = 1 + (c[rank_growth] * (call.ranks - 2));
    const Seconds wire = call.wire * (1 + (c[rank_loss] * (std::log2(call.ranks) - 1))) / c[bandwidth];
    const Seconds on_host = c[host_ridge] > 0 ? call.arithmetic / c[host_ridge] : Seconds{};
    return {longer(wire, on_host) + shorter(wire * c[small_slowdown], {c[small_us] * micro * hops}) +
                shorter(wire * c[medium_slowdown], {c[medium_us] * micro * hops}),
            launch() * hops};
  }
};

}  // namespace

Seconds overlapped(Seconds a, Seconds b, double exposed) {
  const auto [least, most] = std::minmax(a, b);
  const double odds = most.value > 0 ? exposed * (least / most) : 0;
  return most + (least * (odds / (1 + odds)));
}

CallTime time_of(const Call& call, const Chip& chip, const Constants& constants) {
  // No slowdown below one takes a kernel past the peak. Experts may seem to pass it, since their bytes assume
  // independent routing and a real router touches fewer.
  const double most_of_peak = call.kernels.part == Part::experts ? 1 : std::min(constants[slowdown], 1.0);
  const CallTime time = std::visit(Formulas{chip, constants, most_of_peak}, call.work);
  return {time.busy * constants[slowdown], time.latency * constants[slowdown]};
}

double stall_of(const StepCall& step, double stages, const Constants& constants) {
  const double odds = constants[queue] > 0 ? squared(step.operators / stages / constants[queue]) : 0;
  return constants[stall] + (odds / (1 + odds));
}

Seconds host_time(const StepCall& step, Seconds device, const Chip& chip, const Constants& constants) {
  const Constants& c = constants;
  const Seconds issuing{((c[dispatch_us] * step.operators) + (c[expert_us] * step.experts) +
                         (c[output_us] * (step.sequences + step.decoding))) *
                        micro};
  const double batching = step.sequences > 1 ? c[batch_us] * step.operators : 0;
  const Seconds between{(c[latency_us] + (c[sequence_us] * step.sequences) + (c[token_us] * step.tokens) +
                         (c[decoding_us] * step.decoding) + batching + (c[rank_us] * std::log2(step.ranks))) *
                        micro};
  const Seconds sampling = step.logits * c[logit_passes] / chip.bandwidth;
  return overlapped(device, issuing * c[slowdown], c[exposed]) - device +
         ((between + sampling) * c[slowdown]);
}

}  // namespace tierline
