#include "tierline/report/calculator_reports.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "tierline/core/overloaded.hpp"

namespace tierline {
namespace {

Prose assuming(std::vector<std::string> sentences) {
  return {"assumptions", "Assumed", Prose::Style::list, std::move(sentences)};
}

Table block_limit_table(const Multiprocessor& sm, const BlockNeeds& needs, const Occupancy& occupancy) {
  const EnumMap<BlockLimit, std::pair<Value, Value>> amounts{
      {{{ceil_div(needs.threads, warp_threads), sm.warps},
        {occupancy.block_registers, sm.registers},
        {occupancy.block_shared, occupancy.carved_out},
        {Count{1}, sm.blocks},
        {needs.barriers, sm.barriers > 0 ? Value(sm.barriers) : Unknown{}}}}};
  Table table{
      .path = "limits",
      .title = "What each resource allows",
      .nesting = Nesting::by_row,
      .columns = {{"", "", Audience::people},
                  {"per_block", "a block takes"},
                  {"per_sm", "an SM has"},
                  {"blocks", "blocks"}},
      .note = "A block takes what is allocated to it: rounded up, and with the driver's shared memory."};
  for (const BlockLimit limit : every<BlockLimit>) {
    table.rows.push_back({std::string(name_of(limit)),
                          {std::string(block_limit_words[limit]), amounts[limit].first, amounts[limit].second,
                           or_unknown(occupancy.allowed[limit])},
                          occupancy.allowed[limit] ? Audience::all : Audience::programs});
  }
  return table;
}

Table cliff_table(const Multiprocessor& sm, const BlockNeeds& needs) {
  Table table{.path = "cliffs",
              .title = "The next cliffs",
              .columns = {{"resource", ""}, {"side", ""}, {"amount", "amount"}, {"blocks_per_sm", "blocks"}}};
  for (const auto& [name, cliffs] :
       {std::pair(Label{"registers", "registers a thread"}, register_cliffs(sm, needs)),
        std::pair(Label{"shared", "shared bytes a block"}, shared_cliffs(sm, needs))}) {
    for (const auto& [side, cliff] : {std::pair(Label{"below", "at most"}, cliffs.below),
                                      std::pair(Label{"above", "from"}, cliffs.above)}) {
      if (cliff) table.rows.push_back({"", {name, side, cliff->amount, cliff->blocks}});
    }
  }
  return table;
}

Report coalescing_report(const Coalescing& result, Table inputs, std::vector<std::string> assumptions) {
  const double excess = result.sectors / result.ideal_sectors;
  const char* judgement = excess > 1.5 ? "Uncoalesced" : "Nearly coalesced";
  assumptions.emplace_back(
      "All 32 threads take part, and the base is aligned to 128 bytes. L2 may fetch more than a sector from "
      "main memory, up to the whole line; a later request may find the rest of a sector in L1.");
  return {"kernel access",
          {verdict_lines(
               {fmt::format("{}: a request touches {:.3g} sectors of 32 bytes, where {:.3g} would do.",
                            excess == 1 ? "Coalesced" : judgement, result.sectors, result.ideal_sectors),
                fmt::format("It uses {} of their bytes. Lines of 128 bytes: {:.3g}.",
                            display(Share{result.useful_share}), result.lines)}),
           std::move(inputs),
           program_fields("", {{"sectors", Amount{result.sectors}},
                               {"lines", Amount{result.lines}},
                               {"ideal_sectors", Amount{result.ideal_sectors}},
                               {"useful_share", Share{result.useful_share}}}),
           assuming(std::move(assumptions))}};
}

Table strided_inputs(const StridedAccess& access) {
  return program_fields("inputs",
                        {{"bytes", access.bytes}, {"stride", access.stride}, {"offset", access.offset}});
}

std::string tile_name(Tile tile) { return fmt::format("{}x{}", tile.rows, tile.columns); }

Table tile_inputs(const TileQuestion& question) {
  const Overloaded of_shape{[](const GemmShape& shape) {
                              return program_fields("inputs",
                                                    {{"m", shape.m}, {"n", shape.n}, {"k", shape.k}});
                            },
                            [](const AttentionShape& shape) {
                              return program_fields("inputs", {{"batch", shape.batch},
                                                               {"queries", shape.queries},
                                                               {"context", shape.context},
                                                               {"heads", shape.heads},
                                                               {"head_dim", shape.head_dim},
                                                               {"mask", name_value(shape.mask)}});
                            }};
  Table table = std::visit(of_shape, question.shape);
  add_field(table, "device", "", question.machine.id);
  add_field(table, "weights", "", question.numerics.storage.weights.name);
  return table;
}

Table tile_table(std::span<const TileTrial> trials) {
  constexpr std::size_t most_tiles = 6;
  Table table{.path = "tiles",
              .title = "Tiles",
              .columns = {{"tile", "tile"},
                          {"depth", "", Audience::programs},
                          {"stages", "stages"},
                          {"threads", "threads"},
                          {"registers", "registers"},
                          {"shared_bytes", "shared"},
                          {"blocks_per_sm", "an SM"},
                          {"blocks", "", Audience::programs},
                          {"waves", "waves"},
                          {"l2_bytes", "L2 traffic"},
                          {"intensity", "FLOP/B"},
                          {"edge_waste", "edge waste"}},
              .note =
                  "Traffic is scheduled, between L2 and the SMs. Edge waste is arithmetic on padding or on "
                  "masked scores."};
  for (const TileTrial& trial : trials) {
    table.rows.push_back({"",
                          {tile_name(trial.tile), trial.depth, trial.stages, trial.needs.threads,
                           trial.needs.registers, trial.needs.shared, trial.occupancy.blocks, trial.blocks,
                           Amount{trial.waves}, trial.loaded, trial.intensity, Share{trial.edge_waste}},
                          table.rows.size() < most_tiles ? Audience::all : Audience::programs});
  }
  return table;
}

}  // namespace

Report occupancy_report(const Multiprocessor& sm, const BlockNeeds& needs) {
  const Occupancy occupancy = occupancy_of(sm, needs);
  std::vector<std::string> limiters;
  for (const BlockLimit limit : every<BlockLimit>) {
    if (occupancy.allowed[limit] == occupancy.blocks) limiters.emplace_back(block_limit_words[limit]);
  }
  Report report{
      "kernel occupancy",
      {verdict_lines(
           {occupancy.blocks == 0
                ? fmt::format("It cannot launch on {}: a block asks too much of the {}.", name_of(sm),
                              list_of(limiters, "and"))
                : fmt::format("An SM of {} holds {}: {} of its {} warps, an occupancy of {}. The limit: {}.",
                              name_of(sm), count_of(occupancy.blocks, "block"), occupancy.warps, sm.warps,
                              display(Share{occupancy.share}), list_of(limiters, "and"))}),
       program_fields("inputs", {{"arch", name_of(sm)},
                                 {"threads", needs.threads},
                                 {"registers", needs.registers},
                                 {"shared", needs.shared},
                                 {"barriers", needs.barriers},
                                 {"carveout", or_unknown(needs.carveout)}}),
       program_fields("", {{"blocks_per_sm", occupancy.blocks},
                           {"warps_per_sm", occupancy.warps},
                           {"occupancy", Share{occupancy.share}},
                           {"limiter", name_value(occupancy.limiter)}}),
       block_limit_table(sm, needs, occupancy), cliff_table(sm, needs),
       assuming({"This is the most that can be resident. Low occupancy costs time only where latency goes "
                 "unhidden: large tiles often win with few warps.",
                 "Past 48 KiB of shared memory, the kernel has opted in with cudaFuncSetAttribute."})}};
  if (needs.carveout && sm.version < 70)
    report.warnings.push_back(name_of(sm) + " has no carve-out to choose, so --carveout changes nothing.");
  return report;
}

Report access_report(const StridedAccess& access) {
  Report report = coalescing_report(coalescing_of(access), strided_inputs(access), {});
  if (access.stride % access.bytes != 0 || access.offset % access.bytes != 0)
    report.warnings.emplace_back(
        "An access that is not aligned to its own width faults, unless it is split.");
  return report;
}

Report access_report(const TensorWalk& walk) {
  std::string shape;
  std::string strides;
  for (const auto& [size, stride] : walk.axes) {
    shape += fmt::format(",{}", size);
    strides += fmt::format(",{}", stride);
  }
  shape.erase(0, 1);
  strides.erase(0, 1);
  return coalescing_report(
      coalescing_of(walk),
      program_fields("inputs", {{"bytes", walk.element_bytes},
                                {"shape", shape},
                                {"strides", strides},
                                {"vector", walk.vector},
                                {"offset", walk.offset}}),
      {fmt::format(
          "Threads walk a shape of {} with strides of {}, the last axis fastest, and take {} each. The "
          "figures are means over the first 1,024 requests.",
          shape, strides, count_of(walk.vector, "element"))});
}

Report bank_report(const StridedAccess& access) {
  const BankConflicts conflicts = bank_conflicts_of(access);
  std::vector<std::string> sentences{
      conflicts.ways == 1
          ? fmt::format("No bank conflict: a request takes {}.", count_of(conflicts.wavefronts, "wavefront"))
          : fmt::format("A {}-way bank conflict: a request takes {} wavefronts, where {} would do.",
                        conflicts.ways, conflicts.wavefronts, conflicts.ideal_wavefronts)};
  if (const auto padding = conflicts.padding) {
    sentences.push_back(fmt::format("Pad each row by {}, to a stride of {}: that takes {} more room.",
                                    count_of(*padding, "byte"), display(access.stride + *padding),
                                    display(Share{Bytes{*padding} / Bytes{access.stride}})));
  }
  Value formula = Unknown{};
  if (const auto swizzle = conflicts.swizzle) {
    formula = fmt::format("column ^ (row{} % {})",
                          swizzle->rows_alike > 1 ? fmt::format(" / {}", swizzle->rows_alike) : "",
                          swizzle->period);
    sentences.push_back(fmt::format("Or swizzle, which takes none: with columns of {} bytes, use {}.",
                                    swizzle->unit, display(formula)));
  }
  return {
      "kernel banks",
      {verdict_lines(std::move(sentences)), strided_inputs(access),
       program_fields("", {{"ways", conflicts.ways},
                           {"wavefronts", conflicts.wavefronts},
                           {"ideal_wavefronts", conflicts.ideal_wavefronts},
                           {"padding_bytes", or_unknown(conflicts.padding)},
                           {"swizzle", formula}}),
       assuming({"There are 32 banks of 4 bytes, and threads that want one word share it. Accesses of 8 and "
                 "16 bytes are served a half and a quarter of the warp at a time."})}};
}

Report tile_report(const TileQuestion& question) {
  const std::vector<TileTrial> trials = try_tiles(question);
  const TileTrial& best = trials.front();
  const bool fits = best.occupancy.blocks > 0;
  std::vector<std::string> sentences{
      fits ? fmt::format("A tile of {} fits {}: {} for each SM, in {} waves.", tile_name(best.tile),
                         question.machine.name, count_of(best.occupancy.blocks, "block"),
                         display(Amount{best.waves}))
           : fmt::format("{} tile of {} asks too much of the {} of {}.", question.tile ? "A" : "Even a",
                         tile_name(best.tile), block_limit_words[best.occupancy.limiter],
                         question.machine.name),
      fmt::format(
          "It moves {} through L2, at {} FLOP for each byte, and wastes {} of its arithmetic on edges.",
          display(best.loaded), display(best.intensity), display(Share{best.edge_waste}))};
  if (fits && best.blocks < value_of(question.machine.units).value_or(0))
    sentences.push_back(
        fmt::format("With only {}, some SMs stay idle: split the sum.", count_of(best.blocks, "block")));
  return {"kernel tile",
          {verdict_lines(std::move(sentences)), tile_inputs(question),
           program_fields("", {{"tile", tile_name(best.tile)}, {"fits", fits}}), tile_table(trials),
           assuming(
               {"Sums are kept in fp32 registers, beside 64 others a thread; the compiler has the last word. "
                "Blackwell's tensor memory, and clusters, allow larger tiles.",
                "Of the tiles whose busiest SM has within 15% of the least work, the best loads least."})}};
}

}  // namespace tierline
