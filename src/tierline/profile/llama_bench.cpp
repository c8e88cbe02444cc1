// The four forms of llama-bench's results.
#include <functional>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/json_cursor.hpp"
#include "tierline/profile/readers.hpp"
#include "tierline/profile/table_reader.hpp"

namespace tierline {
namespace {

struct Setting {
  const char* flag;
  std::string_view field;   ///< in JSON and CSV
  std::string_view column;  ///< in Markdown, as a key
};

constexpr auto bench_settings = std::to_array<Setting>({
    {"ngl", "n_gpu_layers", "ngl"},
    {"ncmoe", "n_cpu_moe", "ncpumoe"},
    {"fa", "flash_attn", "fa"},
    {"ctk", "type_k", "typek"},
    {"ctv", "type_v", "typev"},
    {"b", "n_batch", "nbatch"},
    {"ub", "n_ubatch", "nubatch"},
    {"t", "n_threads", "threads"},
    {"sm", "split_mode", "sm"},
    {"nkvo", "no_kv_offload", "nkvo"},
    {"backend", "backends", "backend"},
});

/// The fields of a run that was saved as JSON or CSV.
struct SavedFields {
  std::function<std::string_view(std::string_view)> text;
  std::function<std::optional<double>(std::string_view)> number;
};

void add_saved_run(LlamaBench& bench, const SavedFields& fields) {
  const auto count = [&](std::string_view key) { return as_count(fields.number(key)); };
  const auto rate = fields.number("avg_ts");
  if (!rate || *rate <= 0) return;
  LlamaBenchRun& run = bench.runs.emplace_back(LlamaBenchRun{std::string(fields.text("model_type")),
                                                             as_bytes(fields.number("model_size")),
                                                             count("model_n_params"),
                                                             count("n_prompt").value_or(0),
                                                             count("n_gen").value_or(0),
                                                             count("n_depth").value_or(0),
                                                             {*rate},
                                                             {fields.number("stddev_ts").value_or(0)}});
  for (const Setting& setting : bench_settings) {
    const std::string_view value = fields.text(setting.field);
    // A spreadsheet may have grouped the digits of a count.
    const auto number = !value.empty() && is_digit(value.front()) ? count(setting.field) : std::nullopt;
    if (!value.empty()) run.settings[setting.flag] = number ? std::to_string(*number) : std::string(value);
  }
  // Several devices are listed with commas, or by older builds with slashes.
  const std::string_view gpus = fields.text("gpu_info");
  bench.device.name = gpus.substr(0, gpus.find_first_of(",/"));
  bench.devices = 1 + std::ranges::count(gpus, ',') + std::ranges::count(gpus, '/');
  if (const auto build = count("build_number"); build > 0)
    bench.versions["llama.cpp"] = "b" + std::to_string(build.value_or(0));
}

/// "pp512", "tg 128", "pp512+tg128 @ d4096".
Count tokens_after(std::string_view test, std::string_view marker) {
  const std::string_view rest = trimmed(text_after(test, marker));
  return as_count(printed_number(rest.substr(0, rest.find_first_not_of("0123456789")))).value_or(0);
}

/// The sign between a mean and its deviation is often mangled.
std::optional<LlamaBenchRun> printed_run(const TableReader& table) {
  const auto cell = [&](std::string_view key) { return table.text(table.find({key})); };
  // The tensor split has the same key as the rate, which is last.
  const auto rate = words_of(table.text(table.header().size() - 1));
  const auto mean = rate.empty() ? std::nullopt : printed_number(rate.front());
  if (!mean || *mean <= 0) return std::nullopt;
  const std::string test = lower_case(cell("test"));
  LlamaBenchRun run{.model = std::string(cell("model")),
                    .prompt = tokens_after(test, "pp"),
                    .generated = tokens_after(test, "tg"),
                    .depth = tokens_after(test, "@ d"),
                    .rate = {*mean},
                    .deviation = {rate.size() > 1 ? printed_number(rate.back()).value_or(0) : 0}};
  if (const auto size = words_of(cell("size")); size.size() == 2) run.size = printed_size(size[0], size[1]);
  if (const auto size = words_of(cell("params")); size.size() == 2)
    run.parameters =
        as_count(printed_number(size[0]).value_or(-1) * (lower_case(size[1]) == "m" ? 1e6 : 1e9));
  for (const Setting& setting : bench_settings) {
    if (const std::string_view value = cell(setting.column); !value.empty())
      run.settings[setting.flag] = value;
  }
  return run;
}

void read_bench_table(LlamaBench& bench, TableReader& table) {
  if (const auto rate = table.find({"avgts"})) {
    const auto column = [&](std::string_view key) { return table.find({column_key(key)}); };
    while (table.next(rate)) {
      add_saved_run(bench, {[&](std::string_view key) { return table.text(column(key)); },
                            [&](std::string_view key) { return table.number(column(key)); }});
    }
    return;
  }
  while (table.next(table.header().size() - 1)) {
    if (auto run = printed_run(table)) bench.runs.push_back(std::move(*run));
  }
}

/// Objects on lines of their own, or in a list, with whatever the backend logs between them.
void read_bench_objects(LlamaBench& bench, LineReader& lines) {
  JsonCursor json(lines);
  while (json.enter('[') || json.enter(',') || json.peek() == '{') {
    if (json.peek() != '{') continue;
    const JsonNode& run = json.read();
    add_saved_run(bench, {[&](std::string_view key) { return member_of(run, key).text; },
                          [&](std::string_view key) { return number_in(member_of(run, key)); }});
  }
  json.finish();
}

}  // namespace

bool starts_llama_bench_table(std::string_view keys) {
  return (keys.starts_with("model") && keys.ends_with("testts")) ||
         (mentions(keys, "modeltype") && mentions(keys, "avgts"));
}

// A log can hold several tables, each with columns of its own.
LlamaBench read_llama_bench(LineReader& lines, Warnings& warnings) {
  constexpr std::size_t longest_header = 4096;
  LlamaBench bench;
  try {
    while (!lines.ahead(1).empty()) {
      const std::string_view ahead = lines.ahead(longest_header).substr(0, longest_header);
      const std::string_view line = trimmed(ahead.substr(0, ahead.find('\n')));
      if (line.starts_with('{') || line == "[" || line.starts_with("[{")) {
        read_bench_objects(bench, lines);
      } else if (starts_llama_bench_table(column_key(line))) {
        TableReader table(lines, warnings, TableReader::Ending::next_header);
        read_bench_table(bench, table);
      } else {
        lines.next();
      }
    }
  } catch (const JsonCutOff&) {
    warnings.emplace_back("The file is cut off within a run, which is left out.");
  }
  return bench;
}

}  // namespace tierline
