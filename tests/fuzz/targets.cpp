#include "fuzz/targets.hpp"

#include <algorithm>
#include <fstream>
#include <map>

#include "support/gguf_file.hpp"
#include "tierline/cli/parser.hpp"
#include "tierline/cli/run.hpp"
#include "tierline/cli/swept_flags.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch.hpp"
#include "tierline/gate/baseline.hpp"
#include "tierline/io/cell_values.hpp"
#include "tierline/io/csv.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/report/render.hpp"

namespace tierline::test {
namespace {

template <class Action>
bool is_accepted(const Action& action) {
  try {
    action();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

/// Parsing a line takes longer than most inputs do.
const cli::Invocation& invocation_of(const std::string& line) {
  static const std::vector<cli::Command> commands = cli::all_commands();
  static std::map<std::string, cli::Invocation> known;
  if (!known.contains(line)) {
    const auto words = split(line, ' ');
    known[line] =
        std::get<cli::Invocation>(cli::parse(commands, std::vector<std::string>(words.begin(), words.end())));
  }
  return known.at(line);
}

void require_inert(const Report& report, OutputFormat format) {
  const std::string text = render(report, format);
  for (const std::string_view line : split(text, '\n')) {
    if (format != OutputFormat::json && printable(line) != line)
      throw std::logic_error("a control character got out");
  }
  if (format == OutputFormat::html && text.find("<script") != text.rfind("<script"))
    throw std::logic_error("a script got into the page");
}

/// The size of the input picks the format.
bool is_answered(const std::string& line, std::string_view bytes) {
  const cli::Invocation& invocation = invocation_of(line);
  return is_accepted([&] {
    require_inert(std::get<Report>(invocation.command->run(invocation.arguments).answer),
                  every<OutputFormat>[bytes.size() % every<OutputFormat>.size()]);
  });
}

/// A header is followed by a hole, in place of its tensors.
void save_input(const std::filesystem::path& path, std::string_view bytes, std::size_t hole = 0) {
  std::ofstream(path, std::ios::binary) << bytes;
  if (hole > 0) std::filesystem::resize_file(path, bytes.size() + hole);
}

bool fuzz_profile(std::string_view bytes) {
  save_input("input", bytes);
  return is_answered("inspect input", bytes);
}

bool fuzz_table(std::string_view bytes) {
  is_accepted([&] { parse_csv({"input", std::string(bytes)}); });
  return fuzz_profile(bytes);
}

bool fuzz_gguf(std::string_view bytes) {
  save_input("input.gguf", bytes, bytes.size() % 16 == 0 ? 0 : std::size_t{1} << 30U);
  return is_answered("model input.gguf", bytes);
}

/// A header that comes as bare JSON is given its length, which mutations would seldom get right.
bool fuzz_safetensors(std::string_view bytes) {
  std::filesystem::create_directory("checkpoint");
  save_input("checkpoint/config.json", R"({"model_type": "llama", "hidden_size": 64, "intermediate_size": 128,
      "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": 100})");
  const std::string length = bytes.starts_with('{') ? gguf::little_endian(std::ssize(bytes), 8) : "";
  save_input("checkpoint/model.safetensors", length + std::string(bytes), std::size_t{1} << 30U);
  return is_answered("model checkpoint", bytes);
}

bool fuzz_config(std::string_view bytes) {
  save_input("input.json", bytes);
  return is_answered("model input.json", bytes);
}

bool fuzz_stored(std::string_view bytes) {
  save_input("input.toml", bytes);
  return std::ranges::max(
      {is_accepted([] { read_baseline("input.toml"); }), is_answered("devices input.toml", bytes),
       is_answered("op gemm --m 8 --n 64 --k 64 --device input.toml", bytes),
       is_answered("op gemm --m 8 --n 64 --k 64 --device rtx-4090 --calibration input.toml", bytes)});
}

bool fuzz_units(std::string_view text) {
  const auto is_swept = [&](const char* flag) {
    const cli::Invocation& sweep = invocation_of("sweep qwen3-8b --device l4");
    cli::Arguments arguments = sweep.arguments;
    arguments.set(flag, {std::string(text)});
    return is_accepted([&] { cli::take_swept_flags(arguments, sweep.command->parameters); });
  };
  return std::ranges::max(
      {is_accepted([&] { parse_count(text, 0, Count{1} << 62U); }), is_accepted([&] { parse_budget(text); }),
       is_accepted([&] { parse_size(text); }), is_accepted([&] { parse_byte_rate(text); }),
       is_accepted([&] { parse_flop_rate(text); }), is_accepted([&] { parse_picoseconds(text); }),
       is_accepted([&] { parse_fraction(text); }), is_accepted([&] { parse_positive(text); }),
       printed_number(text).has_value(), parse_date_time(text).has_value(),
       is_accepted([&] { TableNumbers(';').read(text, false, 1); }), is_swept("--batch"),
       is_swept("--network")});
}

bool fuzz_launch(std::string_view text) {
  return is_accepted([&] { write_launch(read_launch(text).launch); });
}

}  // namespace

const std::vector<FuzzTarget>& fuzz_targets() {
  static const std::vector<FuzzTarget> targets{{"gguf", fuzz_gguf},     {"safetensors", fuzz_safetensors},
                                               {"config", fuzz_config}, {"pickle", fuzz_profile},
                                               {"csv", fuzz_table},     {"logs", fuzz_profile},
                                               {"json", fuzz_profile},  {"stored", fuzz_stored},
                                               {"units", fuzz_units},   {"launch", fuzz_launch}};
  return targets;
}

}  // namespace tierline::test
