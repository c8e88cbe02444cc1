#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch_engines.hpp"

namespace tierline {
namespace {

/// Takes any of `pieces` off the front of `text` for as long as there is one, and says whether there was.
bool strip_pieces(std::string_view& text, std::string_view pieces) {
  const auto choices = split(pieces, ' ');
  const std::size_t length = text.size();
  while (true) {
    const auto found = std::ranges::find_if(choices, [&](auto piece) { return text.starts_with(piece); });
    if (found == choices.end()) return text.size() < length;
    text.remove_prefix(found->size());
  }
}

/// Whether an -ot rule is one of the usual ways to match blk.N.ffn_{up,gate,down}_exps for every N.
bool sends_all_experts_to_cpu(std::string_view rule) {
  std::string plain(rule);
  std::erase(plain, '\\');
  std::string_view rest = plain;
  strip_pieces(rest, "blk d+ [0-9]+ ([0-9]+) (d+) .* .+ . _");
  if (strip_pieces(rest, "ffn_ ffn")) {
    if (rest.starts_with('(') && rest.find(')') != std::string_view::npos) {
      const auto choices = split(rest.substr(1, rest.find(')') - 1), '|');
      const auto is_chosen = [&](std::string_view part) { return std::ranges::count(choices, part) > 0; };
      if (!std::ranges::all_of(make_names("up", "gate", "down"), is_chosen)) return false;
      rest.remove_prefix(rest.find(')') + 1);
    } else if (!strip_pieces(rest, ".* .+")) {
      return false;
    }
    strip_pieces(rest, "_ (ch|)");
  }
  if (!strip_pieces(rest, "exps")) return false;
  strip_pieces(rest, ".* . weight");
  return rest == "=CPU";
}

Count read_cpu_experts(FlagReader& flags) {
  bool is_all = flags.is_on("--cpu-moe").value_or(false);
  bool has_other_rule = false;
  for (const GivenFlag& use : flags.take_all("--override-tensor")) {
    const std::string rules = FlagReader::value_of(use);
    for (const std::string_view rule : split(rules, ',')) {
      (sends_all_experts_to_cpu(rule) ? is_all : has_other_rule) = true;
    }
  }
  if (has_other_rule) {
    flags.put_back("--override-tensor");
    flags.note(
        "-ot places tensors by a pattern that is not modelled; the prediction is without that pattern.");
  }
  const Count layers = flags.count("--n-cpu-moe", 0, max_count).value_or(0);
  return is_all ? limits::layers : std::min(layers, limits::layers);
}

std::optional<Count> read_gpu_layers(FlagReader& flags) {
  const std::string text = flags.text("--gpu-layers").value_or("auto");
  if (is_listed(text, "auto -1") && flags.is_on("--fit").value_or(true)) {
    flags.note(
        "Without a number from -ngl, llama.cpp moves to the CPU what does not fit; the prediction does not.");
  }
  const auto layers = flags.count("--gpu-layers", 0, max_count, "all auto -1 -2");
  return layers && *layers < llama_cpp_all_layers ? layers : std::nullopt;
}

/// The proportions in "3,1" or "3/0/1", less the zeros.
std::vector<double> parse_proportions(std::string list) {
  std::ranges::replace(list, '/', ',');
  std::vector<double> shares;
  for (const std::string_view item : split(list, ',')) {
    const double share = item.empty() ? 0 : parse_engine_real(item, 1e12);
    if (share > 0) shares.push_back(share);
  }
  return shares;
}

/// How many GPUs the line names, or nothing if it leaves them to the machine.
std::optional<Count> read_gpu_count(FlagReader& flags, bool is_split) {
  std::optional<std::string> list = flags.text("--device");
  if (list == "none") return 0;
  if (is_split) {
    const auto shares = flags.value("--tensor-split", parse_proportions).value_or(std::vector<double>());
    if (std::ranges::adjacent_find(shares, std::not_equal_to<>()) != shares.end()) {
      flags.note(
          "-ts splits the model unevenly; the prediction splits it evenly unless you give --stage-layers.");
    }
    if (!shares.empty()) return std::ssize(shares);
  }
  if (!list) list = flags.text("VISIBLE_DEVICES");
  if (!list) return std::nullopt;
  if (list->empty() || list == "-1") return 0;
  return is_split ? std::ranges::count_if(split(*list, ','), [](auto item) { return !item.empty(); }) : 1;
}

}  // namespace

void read_llama_cpp_placement(FlagReader& flags, Launch& launch) {
  static constexpr auto modes = make_names("none", "layer", "row", "tensor");
  const auto parse_mode = [](const std::string& text) {
    return modes[require_name(text, modes, "split mode")];
  };
  const std::optional<std::string_view> mode = flags.value("--split-mode", parse_mode);
  const std::optional<Count> named = read_gpu_count(flags, mode != "none");
  if (!named && mode && mode != "none") {
    flags.note(
        "The line splits the model over every GPU that it finds, and names none; the prediction is for one.");
  }
  const Count gpus = named.value_or(1);
  (mode == "tensor" ? launch.tensor : launch.pipeline) = std::max<Count>(gpus, 1);
  if (mode == "row") {
    flags.put_back("--split-mode", "splits each matrix by rows; the prediction splits the model by layers");
  }
  launch.gpu_layers = gpus == 0 ? 0 : read_gpu_layers(flags);
  launch.cpu_moe = read_cpu_experts(flags);
  launch.kv_on_host = !flags.is_on("--kv-offload").value_or(true);
}

}  // namespace tierline
