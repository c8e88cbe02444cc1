#include "tierline/bench/experiment.hpp"
#include "tierline/kernels/reference.hpp"

namespace tierline::bench {
namespace {

constexpr Effort variant_effort{.sample = {0.005}, .budget = {0.3}, .least_samples = 7, .tolerance = {0.002}};
constexpr Count checked_samples = 7;

Bytes memory_of(const Variant& variant) {
  Bytes size = variant.unpriced;
  for (const Tensor& tensor : variant.priced.program.tensors) {
    if (!tensor.stays_in_kernel) size += stored_size(tensor, variant.priced.step);
  }
  return size;
}

/// The launch's own, or else the device's choice.
Schedule schedule_of(const kernels::Launch& launch, const kernels::Device& device) {
  return std::visit(
      [&](const auto& each) {
        if constexpr (requires { each.schedule; }) {
          if (each.schedule) return *each.schedule;
        }
        return device.schedule_for(launch);
      },
      launch);
}

Measured run_variant(const Variant& variant, bool is_tiled, const Testbed& testbed) {
  kernels::Device& device = testbed.device;
  kernels::Arena arena(device);
  const Launches launches = variant.prepare(arena);
  for (const kernels::Launch& launch : launches.timed) validate(launch);
  const auto once = [&] {
    for (const kernels::Launch& launch : launches.timed) device.run(launch);
  };
  const auto check_all = [&] {
    for (const kernels::Launch& launch : launches.meaning ? std::span(&*launches.meaning, 1) : launches.timed)
      check(device, launch, checked_samples);
  };
  const auto repeated = [&](Count times) {
    return time_on(device, [&] {
      for (Count done = 0; done < times; ++done) once();
    });
  };

  // The ledger prices the schedule that runs.
  auto [program, step] = variant.priced;
  const bool is_one_operator = program.operators.size() == 1;
  if (is_one_operator) program.operators.front().schedule = schedule_of(launches.timed.back(), device);
  Measured measured{variant.name,
                    variant.group,
                    variant.items,
                    program.operators.front().schedule,
                    price_phase(program, step, testbed.machine, Overlap::full),
                    arena.size()};
  if (const Bytes counted = is_tiled && is_one_operator ? device.count_bytes(once) : Bytes{};
      counted > Bytes{})
    measured.counted = counted;
  measured.time = measure({.run = repeated, .check = check_all}, variant_effort);
  return measured;
}

}  // namespace

std::vector<Measured> run_design(const Design& design, const Testbed& testbed, const Progress& progress) {
  for (const Variant& variant : design.variants)
    require_room(testbed.device, "the variant " + variant.name, memory_of(variant),
                 "use a smaller --size, or choose others with --variant");
  std::vector<Measured> results;
  for (const Variant& variant : design.variants) {
    progress(variant.name, static_cast<double>(results.size()) / static_cast<double>(design.variants.size()));
    results.push_back(run_variant(variant, design.is_tiled, testbed));
  }
  progress("", 1);
  return results;
}

}  // namespace tierline::bench
