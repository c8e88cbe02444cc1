#include "tierline/diagnose/kernel_findings.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "tierline/diagnose/kernel_names.hpp"
#include "tierline/machine/warp_access.hpp"

namespace tierline {
namespace {

/// A warp that is merely misaligned uses four fifths of its sectors.
constexpr double least_sector_use = 0.75;
/// The counter also takes in other waits, so a kernel without conflicts shows up to a quarter more.
constexpr double least_conflict_degree = 1.5;
constexpr double widest_ideal_sectors = static_cast<double>(warp_threads * widest_access) / sector_bytes;

/// The counters of loads, or of stores.
struct AccessCounters {
  const char* name;
  Counter sectors;
  Counter per_request;
  Counter use;
  Counter conflicts;
  Counter wavefronts;
};
constexpr std::array both_accesses{
    AccessCounters{"loads", Counter::load_sectors, Counter::load_sectors_per_request,
                   Counter::load_sector_use, Counter::shared_load_conflicts, Counter::shared_load_wavefronts},
    AccessCounters{"stores", Counter::store_sectors, Counter::store_sectors_per_request,
                   Counter::store_sector_use, Counter::shared_store_conflicts,
                   Counter::shared_store_wavefronts}};

std::string_view cure_for_stall(std::string_view reason) {
  static const std::map<std::string_view, std::string_view> cures{
      {"long scoreboard",
       "Warps wait for global or local memory: issue more loads before using any, or prefetch."},
      {"short scoreboard", "Warps wait for shared memory or special functions: look for bank conflicts."},
      {"barrier", "Warps wait for each other: even out their work, or use smaller blocks."},
      {"wait", "Instructions wait for each other's results: give each thread independent work."},
      {"mio throttle", "The queue to shared memory is full: use fewer and wider accesses."},
      {"lg throttle", "The queue to global memory is full: use fewer and wider accesses."}};
  const auto cure = cures.find(reason);
  return cure != cures.end() ? cure->second
                             : "Keep more independent work in flight: more warps, or more for each thread.";
}

/// Looks at one kernel. `saved` is always a share of that kernel's time.
class KernelExaminer {
 public:
  KernelExaminer(const KernelReading& kernel, const KernelProfile& profile, Seconds whole,
                 std::vector<Finding>& findings)
      : m_kernel(kernel), m_units(profile.device.units), m_whole(whole), m_findings(findings) {}

  void examine() {
    const std::size_t before = m_findings.size();
    for (const AccessCounters& access : both_accesses) {
      check_coalescing(access);
      check_banks(access);
    }
    check_local_memory();
    check_tensor_cores();
    if (m_kernel.limit == Constraint::latency) explain_latency();
    if (m_kernel.limit == Constraint::memory && m_kernel.busiest == "DRAM" && m_findings.size() == before)
      explain_roof();
  }

 private:
  [[nodiscard]] std::optional<double> of(Counter counter) const { return m_kernel.stats.counters[counter]; }

  /// `gain` is followed by the gain overall, where the kernel's time and `saved` are known.
  void add(Problem problem, std::string_view summary, std::string evidence, std::string_view remedy,
           std::optional<double> saved, std::string gain) {
    Stake stake;
    if (const auto time = of(Counter::time); time && saved) {
      stake = stake_of(Seconds{*time} * std::clamp(*saved, 0.0, 1.0), m_whole);
      gain += (gain.empty() ? "" : " ") + gain_from(stake);
    }
    m_findings.push_back({problem, fmt::format("{} in {}", summary, short_name(m_kernel.stats.name)),
                          std::move(evidence), std::string(remedy),
                          gain.empty() ? "Unknown, without the kernel's time." : gain, stake,
                          m_kernel.stats.name});
  }

  /// Waste in a unit costs no more of the time than that unit is busy.
  [[nodiscard]] double memory_activity() const { return of(Counter::memory_share).value_or(1); }

  /// What `waste` of one way's `part` is of loads and stores together. A way that is unknown is taken as
  /// equal.
  [[nodiscard]] double share_of_both(double waste, Counter part, Counter AccessCounters::* counter) const {
    const auto loads = of(both_accesses[0].*counter);
    const auto stores = of(both_accesses[1].*counter);
    return loads && stores && *loads + *stores > 0 ? waste * of(part).value_or(0) / (*loads + *stores)
                                                   : waste / 2;
  }

  /// Threads that share a sector or two waste nothing that another order could save.
  void check_coalescing(const AccessCounters& access) {
    const auto sectors = of(access.per_request);
    const double use = of(access.use).value_or(widest_ideal_sectors / std::max(sectors.value_or(0), 1.0));
    if (use <= 0 || use >= least_sector_use || sectors.value_or(warp_threads) <= 2) return;
    const bool is_joint = m_kernel.stats.joins_global_ways;
    const char* name = is_joint ? "accesses" : access.name;
    std::string evidence = fmt::format("Its global {} use {} of the bytes in the sectors that they touch.",
                                       name, share_text(use));
    if (sectors && of(access.use)) {
      evidence =
          fmt::format("A request takes {:.3g} sectors, where {:.3g} would do for its {:.3g} bytes a thread.",
                      *sectors, *sectors * use, *sectors * use * sector_bytes / warp_threads);
    } else if (sectors) {
      evidence =
          fmt::format("A request takes {:.3g} sectors, where even 16 bytes a thread need only 16.", *sectors);
    }
    add(Problem::uncoalesced_access, fmt::format("Uncoalesced {}", name), evidence,
        "Let neighbouring threads take neighbouring addresses, or turn the tile in shared memory. `tierline "
        "kernel access` tries a pattern.",
        (is_joint ? 1 - use : share_of_both(1 - use, access.sectors, &AccessCounters::sectors)) *
            memory_activity(),
        fmt::format("{} fewer sectors for its {}.", display(Factor{1 / use}), name));
  }

  void check_banks(const AccessCounters& access) {
    const double conflicts = of(access.conflicts).value_or(0);
    const double wavefronts = of(access.wavefronts).value_or(0);
    if (wavefronts <= conflicts || wavefronts / (wavefronts - conflicts) < least_conflict_degree) return;
    const bool is_joint = m_kernel.stats.joins_shared_ways;
    const double waste = conflicts / wavefronts;
    const Factor degree{wavefronts / (wavefronts - conflicts)};
    add(Problem::bank_conflicts, "Bank conflicts",
        fmt::format("{} of the {} wavefronts of its shared-memory {} are repeats.",
                    share_text(conflicts, wavefronts), display(Amount{wavefronts}),
                    is_joint ? "accesses" : access.name),
        "Pad each row of the tile, or swizzle its columns. `tierline kernel banks` gives both.",
        (is_joint ? waste : share_of_both(waste, access.wavefronts, &AccessCounters::wavefronts)) *
            memory_activity(),
        fmt::format("{} fewer wavefronts for them.", display(degree)));
  }

  /// Local memory holds arrays that are indexed at run time, as well as spills.
  void check_local_memory() {
    using enum Counter;
    if (const double requests = of(spill_requests).value_or(0); requests > 0) {
      const auto overhead = of(spill_overhead);
      add(Problem::spills, "Register spills",
          fmt::format(
              "{} requests to local memory are spills{}.", display(Amount{requests}),
              of(registers) ? fmt::format(", with {:g} registers a thread", of(registers).value_or(0)) : ""),
          "Keep less live at once: a smaller tile, less unrolling, or a split kernel. Or allow more "
          "registers, with fewer threads in __launch_bounds__.",
          overhead ? std::optional(*overhead * memory_activity()) : std::nullopt,
          overhead ? "" : "Small if they hit in L1; only misses reach DRAM.");
    } else if (of(local_sectors) > 0 || of(scratch) > 0) {
      const bool is_known = of(spill_requests).has_value();
      add(Problem::stack_arrays, is_known ? "Arrays on the stack" : "Stack arrays or spills",
          of(scratch) > 0
              ? fmt::format("Each thread has {:g} bytes of scratch memory.", of(scratch).value_or(0))
              : fmt::format("It moves {} sectors of local memory{}.",
                            display(Amount{of(local_sectors).value_or(0)}),
                            is_known ? ", and none is a spill" : ""),
          "An array stays in registers only if every index is a constant. The compiler's report tells the "
          "two apart: nvcc -Xptxas -v, or hipcc -Rpass-analysis=kernel-resource-usage.",
          std::nullopt, "Small if they hit in L1; only misses reach DRAM.");
    }
  }

  void check_tensor_cores() {
    using enum Counter;
    const bool is_idle = of(tensor_share) == 0 || of(tensor_instructions) == 0;
    if (!is_idle || !has_reuse(kind_of_kernel(m_kernel.stats.name)) || m_kernel.busiest == "DRAM") return;
    add(Problem::idle_tensor_cores, "Idle tensor cores",
        "By its name it multiplies matrices, and no tensor instruction ran.",
        "Use bf16, fp16 or TF32, with sizes that are multiples of 8.", std::nullopt,
        "Several times its speed, if arithmetic limits it.");
  }

  [[nodiscard]] std::string occupancy_remedy() const {
    if (!m_kernel.residency)
      return "Use fewer registers or less shared memory. `tierline kernel occupancy` shows which.";
    const auto& [sm, needs, occupancy] = *m_kernel.residency;
    if (of(Counter::spill_requests) > 0)
      return "It spills already, so a lower cap on registers will not do: split it, or give each thread less "
             "work.";
    if (const auto cliff = register_cliffs(sm, needs).below)
      return fmt::format("At {} registers a thread, not {}, {} blocks would fit; watch for spills.",
                         cliff->amount, needs.registers, cliff->blocks);
    if (const auto cliff = shared_cliffs(sm, needs).below)
      return fmt::format("At {} bytes of shared memory, {} blocks would fit.", display(cliff->amount),
                         cliff->blocks);
    return "Try another size of block. `tierline kernel occupancy` shows what each would give.";
  }

  /// More warps can help no further than in proportion, nor past the point where a unit is busy.
  void explain_latency() {
    using enum Counter;
    constexpr double full_unit = 0.85;
    const double slack = 1 - (m_kernel.busiest_share / full_unit);
    std::string evidence =
        fmt::format("No unit is busy: the most is {}.", share_text(m_kernel.busiest_share));
    if (!m_kernel.stalls.empty()) evidence += " Stalls: " + stall_text(m_kernel) + ".";
    const double grid = of(blocks).value_or(0);
    const double occupancy = of(theoretical_occupancy).value_or(1);
    if (const auto achieved = of(achieved_occupancy); achieved && *achieved < occupancy / 2)
      evidence += fmt::format(" Only {} of an SM's warps were resident, where {} could be.",
                              share_text(*achieved), share_text(occupancy));
    const auto units = static_cast<double>(m_units.value_or(0));
    if (grid > 0 && grid < units) {
      add(Problem::small_grid, "Too few blocks",
          fmt::format("It has {:g} for {:g} SMs. {}", grid, units, evidence),
          "Use smaller blocks, split the sum, or batch several calls.", std::min(slack, 1 - (grid / units)),
          "");
    } else if (occupancy <= 0.5 && !has_reuse(kind_of_kernel(m_kernel.stats.name))) {
      const std::string limiter =
          m_kernel.residency
              ? fmt::format(", for want of {}", block_limit_words[m_kernel.residency->occupancy.limiter])
              : "";
      add(Problem::low_occupancy, "Low occupancy",
          fmt::format("At most {} of an SM's warps are resident{}. {}", share_text(occupancy), limiter,
                      evidence),
          occupancy_remedy(), std::min(slack, 1 - occupancy), "");
    } else {
      add(Problem::unhidden_latency, "Unhidden latency", evidence,
          cure_for_stall(m_kernel.stalls.empty() ? "" : m_kernel.stalls.front().first), slack, "");
    }
  }

  /// A kernel that streams has few hits at its best, so they are a fault only where operands are used again.
  void explain_roof() {
    const RoofPoint& point = m_kernel.roofline.back();
    const auto hits = of(Counter::l2_hit_rate);
    const auto reach = reach_of(point);
    std::string evidence = fmt::format("DRAM runs at {} of its peak{}.", share_text(m_kernel.busiest_share),
                                       hits ? ", and " + share_text(*hits) + " of L2's sectors hit" : "");
    std::string gain = "Its time falls with its bytes.";
    if (reach && reach->value > 0 && reach->value < 1) {
      evidence += fmt::format(
          " At {} FLOP for each byte, where the ridge is {}, it can reach {} of the compute roof.",
          display(point.intensity.value_or(Intensity{})), display(point.ridge.value_or(Intensity{})),
          display(*reach));
      gain += fmt::format(" More compute helps only once its intensity has grown {}.",
                          display(Factor{1 / reach->value}));
    }
    if (hits.value_or(1) < 0.5 && has_reuse(kind_of_kernel(m_kernel.stats.name))) {
      const auto arithmetic =
          reach ? std::optional(reach->value * m_kernel.busiest_share) : of(Counter::compute_share);
      add(Problem::low_l2_reuse, "Low L2 reuse", evidence,
          "Reuse more on chip: larger tiles, and blocks in an order that shares operands. With few rows, as "
          "in decode, there is nothing to reuse: batch more.",
          arithmetic ? std::optional(1 - *arithmetic) : std::nullopt, gain);
    } else {
      add(Problem::at_memory_roof, "DRAM is the limit", evidence,
          "Move fewer bytes: reuse more on chip, fuse it with its neighbours, or use narrower numbers.",
          std::nullopt, gain);
    }
  }

  const KernelReading& m_kernel;
  std::optional<Count> m_units;
  Seconds m_whole;
  std::vector<Finding>& m_findings;
};

void name_overall_limit(Diagnosis& diagnosis, const std::vector<KernelReading>& kernels, Seconds whole) {
  constexpr EnumMap<Constraint, const char*> words{{"", "memory", "", "", "compute", "unhidden latency"}};
  EnumMap<Constraint, double> weights;
  double all = 0;
  for (const KernelReading& kernel : kernels) {
    const double weight = whole.value > 0 ? kernel.stats.counters[Counter::time].value_or(0) : 1;
    weights[kernel.limit] += weight;
    all += weight;
  }
  diagnosis.limit = std::ranges::max(every<Constraint>, {}, [&](Constraint bound) { return weights[bound]; });
  if (diagnosis.limit == Constraint::unknown) {
    const KernelStats& longest = kernels.front().stats;
    std::string lead = "The file has " + count_of(std::ssize(kernels), "kernel");
    if (const auto time = longest.counters[Counter::time])
      lead = fmt::format("{} takes {}, {} of the time", short_name(longest.name), display(Seconds{*time}),
                         share_text(*time, whole.value));
    diagnosis.headline = fmt::format("{}. The limit is unknown, for want of counters.",
                                     diagnosis.findings.empty() ? lead : diagnosis.findings.front().summary);
    return;
  }
  const KernelReading& first = *std::ranges::find(kernels, diagnosis.limit, &KernelReading::limit);
  diagnosis.headline = fmt::format(
      "{} limited by {}. Busiest in {}: {}, at {} of the peak.",
      kernels.size() == 1
          ? "The kernel is"
          : fmt::format("Kernels with {} of the {} are", share_text(weights[diagnosis.limit], all),
                        whole.value > 0 ? "time" : "list"),
      words[diagnosis.limit], short_name(first.stats.name), first.busiest, share_text(first.busiest_share));
}

}  // namespace

std::vector<OpenQuestion> missing_counters(const std::vector<KernelReading>& kernels, bool is_amd) {
  using enum Counter;
  std::vector<std::string> missing;
  const auto ask = [&](const char* what, const auto& is_known) {
    if (std::ranges::none_of(kernels, is_known)) missing.emplace_back(what);
  };
  for (const auto& [what, counter] :
       {std::pair("time", time), std::pair("share of the DRAM peak", dram_share),
        std::pair("DRAM traffic", dram_bytes), std::pair("tensor-core activity", tensor_share),
        std::pair("L2 hit rate", l2_hit_rate), std::pair("coalescing", load_sector_use),
        std::pair("bank conflicts", shared_load_wavefronts)})
    ask(what, [counter = counter](const KernelReading& kernel) {
      return kernel.stats.counters[counter].has_value();
    });
  ask("FLOPs", [](const KernelReading& kernel) { return kernel.flops.has_value(); });
  ask("stall reasons", [](const KernelReading& kernel) { return !kernel.stalls.empty(); });
  if (missing.empty()) return {};
  return {
      {list_of(missing, "and"), is_amd ? "rocprof-compute profile --name run -- PROGRAM" : collect_counters}};
}

Diagnosis diagnose_kernels(const std::vector<KernelReading>& kernels, const KernelProfile& profile,
                           Tool tool) {
  const Seconds whole{total_of(profile.kernels, Counter::time).value_or(0)};
  Diagnosis diagnosis{.unknown = missing_counters(kernels, tool == Tool::rocprof)};
  for (const KernelReading& kernel : kernels) {
    if (kernel.stats.counters[Counter::time].value_or(whole.value) >= whole.value * least_stake.value)
      KernelExaminer(kernel, profile, whole, diagnosis.findings).examine();
  }
  if (const auto copies = profile.host_copies; copies && *copies > whole * least_stake.value) {
    const Stake stake = stake_of(*copies, *copies + whole);
    diagnosis.findings.push_back(
        {Problem::host_transfers, "Copies between host and device",
         fmt::format("They take {}, beside {} of kernels. A summary does not say whether they overlap.",
                     display(*copies), display(whole)),
         "Keep data on the device; pin what must cross, and copy it on another stream.", gain_from(stake),
         stake});
  }
  rank(diagnosis.findings, {});
  name_overall_limit(diagnosis, kernels, whole);
  if (tool == Tool::nsys)
    diagnosis.unknown.push_back(
        {"gaps between kernels",
         "nsys stats --report cuda_gpu_trace --format csv REPORT.nsys-rep > trace.csv"});
  if (tool == Tool::ncu) {
    diagnosis.assumptions.emplace_back(
        "Nsight Compute runs each kernel alone, and by default with cold caches and fixed clocks, so its "
        "times differ from a real run's.");
  }
  if (diagnosis.limit != Constraint::unknown)
    diagnosis.assumptions.emplace_back(
        "A unit at 60% of its peak or more is taken for the limit. That is a convention.");
  return diagnosis;
}

}  // namespace tierline
