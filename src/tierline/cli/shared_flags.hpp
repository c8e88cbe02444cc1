#pragma once

#include <filesystem>
#include <memory>

#include "tierline/cli/command.hpp"
#include "tierline/estimate/calibration.hpp"
#include "tierline/report/phase_tables.hpp"

/// Flags that several commands take, each beside the function that reads it.
namespace tierline::cli {

inline constexpr const char* model_help = "A preset, a config.json, a checkpoint folder, a GGUF or a Hub id";

Parameter device_flag();
Parameter set_flag();
std::vector<Parameter> interconnect_flags();
std::vector<Parameter> host_flags();
/// The device that `reference` names, with the user's overrides.
Machine read_machine(const Arguments& arguments, const std::string& reference);
Machine with_overrides(Machine machine, const Arguments& arguments);

Parameter weights_flag(std::string_view fallback);
std::optional<WeightScheme> read_weights(const Arguments& arguments);

Parameter kv_flag();
std::optional<Format> read_kv(const Arguments& arguments);

Parameter tp_flag();
Count read_tp(const Arguments& arguments);

/// Empty without --stage-layers.
std::vector<Count> read_stage_layers(const Arguments& arguments, Count least = 1);

/// --tile, with sides of at most `most`.
std::optional<Tile> read_tile(const Arguments& arguments, Count most);

Parameter attention_flag();
AttentionKernel read_attention(const Arguments& arguments);

Parameter routing_flag();
Routing read_routing(const Arguments& arguments);

Parameter fusion_flag();
Fusion read_fusion(const Arguments& arguments);

Parameter headroom_flag();
double read_headroom(const Arguments& arguments);

Parameter overlap_flag();
Overlap read_overlap(const Arguments& arguments);

Parameter engine_flag();

Parameter calibration_flag();
/// Empty without the flag.
std::shared_ptr<const Calibration> read_calibration(const Arguments& arguments);

/// Refuses to let any of these `flags` write over one of `inputs`, or two of them write one file.
void require_apart(const Arguments& arguments, std::initializer_list<const char*> flags,
                   std::span<const std::filesystem::path> inputs);

/// The value of a flag that may name a file, from a file in `folder`: one that lies there goes first.
std::string beside(const std::filesystem::path& folder, const std::string& flag, const std::string& value);
bool may_name_file(const std::string& flag);

Parameter by_flag(Grouping fallback);
Parameter tier_flag();
Breakdown read_breakdown(const Arguments& arguments, Grouping fallback);

}  // namespace tierline::cli
