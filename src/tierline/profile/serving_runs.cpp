// The results of vLLM's and SGLang's benchmarks, saved or printed.
#include <array>

#include "tierline/core/text.hpp"
#include "tierline/io/json_cursor.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/profile/readers.hpp"

namespace tierline {
namespace {

/// By the keys of the saved form.
using RunFigures = std::map<std::string, double, std::less<>>;

ServingRun run_with(const RunFigures& figures) {
  const auto of = [&](Markers keys) -> std::optional<double> {
    for (const std::string_view key : keys) {
      if (const auto found = figures.find(key); found != figures.end() && found->second >= 0)
        return found->second;
    }
    return std::nullopt;
  };
  const auto time = [&](Markers keys) { return as_unit<Seconds>(of(keys), 1e-3); };
  ServingRun run{.completed = as_count(of({"completed"})),
                 .failed = as_count(of({"failed"})),
                 .concurrency = as_count(of({"max_concurrency"})),
                 .input_tokens = as_count(of({"total_input_tokens"})),
                 .output_tokens = as_count(of({"total_output_tokens"})),
                 .offered = as_unit<RequestRate>(of({"request_rate"})),
                 .served = as_unit<RequestRate>(of({"request_throughput"})),
                 .duration = as_unit<Seconds>(of({"duration"})),
                 .output_rate = as_unit<TokenRate>(of({"output_throughput"})),
                 .mean_ttft = time({"mean_ttft_ms"}),
                 .median_ttft = time({"median_ttft_ms"}),
                 .p99_ttft = time({"p99_ttft_ms"}),
                 .mean_tpot = time({"mean_tpot_ms"}),
                 .median_itl = time({"median_itl_ms"}),
                 .p99_itl = time({"p99_itl_ms"}),
                 .mean_latency = time({"mean_e2el_ms", "mean_e2e_latency_ms"}),
                 .p99_latency = time({"p99_e2el_ms", "p99_e2e_latency_ms"})};
  if (const auto asked = as_count(of({"num_prompts"})); !run.failed && asked && run.completed)
    run.failed = std::max<Count>(*asked - *run.completed, 0);
  if (const auto mean = of({"avg_latency"})) {
    run.mean_latency = Seconds{*mean};
    run.p99_latency = as_unit<Seconds>(of({"percentiles.99"}));
  }
  return run;
}

/// A Hub id has one slash. More make a path, which can name a user.
std::string model_name_in(std::string_view text) {
  const bool is_id =
      std::ranges::count(text, '/') == 1 && text.find_first_of("/.~") != 0 && !mentions(text, "\\");
  return is_id ? std::string(text) : last_part_of(text);
}

constexpr auto stated_settings = make_names("backend", "batch_size", "input_len", "output_len", "dtype",
                                            "burstiness", "random_range_ratio");

constexpr auto server_settings = make_names("tp_size", "pp_size", "dp_size", "ep_size", "enable_dp_attention",
                                            "quantization", "kv_cache_dtype");

void note_server(const JsonNode& server, std::map<std::string, std::string>& settings, ServingRuns& all) {
  for (const JsonNode& each : JsonChildren(server)) {
    if (each.key == "version") all.versions["sglang"] = each.text;
    if (std::ranges::count(server_settings, each.key) > 0) settings[std::string(each.key)] = each.text;
  }
}

/// A figure, or the 99th percentile in a table of them.
void note_figure(const std::string& key, const JsonNode& value, RunFigures& figures) {
  if (const auto number = number_in(value); number && *number < 1e15) figures[key] = *number;
  if (const auto tail = number_in(member_of(value, "99")); tail && *tail < 1e15) figures[key + ".99"] = *tail;
}

/// Prompts and generated text are passed over, however long they are.
std::optional<ServingRun> read_saved_run(JsonCursor& json, ServingRuns& all) {
  std::vector<Seconds> latencies;
  std::map<std::string, std::string> settings;
  RunFigures figures;
  std::string model;
  while (json.has_more()) {
    const std::string key = json.key();
    if (json.peek() == '[' && key != "latencies") {
      json.skip();
      continue;
    }
    const JsonNode& value = json.read();
    note_figure(key, value, figures);
    for (const JsonNode& each : JsonChildren(value)) {
      if (const auto time = number_in(each); time && key == "latencies") latencies.push_back({*time});
      if (key == "versions") all.versions[std::string(each.key)] = each.text;
    }
    if (key == "server_info") note_server(value, settings, all);
    if (std::ranges::count(stated_settings, key) > 0) settings[key] = value.text;
    if (key == "device_name") all.device.name = value.text;
    if (key == "model_id") model = model_name_in(value.text);
    if (key == "server_info") model = model_name_in(member_of(value, "model_path").text);
  }
  if (!figures.contains("completed") && !figures.contains("avg_latency")) return std::nullopt;
  ServingRun run = run_with(figures);
  run.model = model;
  run.latencies = std::move(latencies);
  run.settings = std::move(settings);
  return run;
}

/// Both engines print these, in lower case here.
constexpr auto printed_labels = std::to_array<std::pair<std::string_view, const char*>>({
    {"successful requests:", "completed"},
    {"failed requests:", "failed"},
    {"request concurrency:", "max_concurrency"},
    {"max reqeuest concurrency:", "max_concurrency"},
    {"traffic request rate:", "request_rate"},
    {"request rate configured (rps):", "request_rate"},
    {"benchmark duration (s):", "duration"},
    {"total input tokens:", "total_input_tokens"},
    {"total generated tokens:", "total_output_tokens"},
    {"request throughput (req/s):", "request_throughput"},
    {"output token throughput (tok/s):", "output_throughput"},
    {"mean ttft (ms):", "mean_ttft_ms"},
    {"median ttft (ms):", "median_ttft_ms"},
    {"p99 ttft (ms):", "p99_ttft_ms"},
    {"mean tpot (ms):", "mean_tpot_ms"},
    {"median itl (ms):", "median_itl_ms"},
    {"p99 itl (ms):", "p99_itl_ms"},
    {"mean e2el (ms):", "mean_e2el_ms"},
    {"mean e2e latency (ms):", "mean_e2el_ms"},
    {"p99 e2el (ms):", "p99_e2el_ms"},
    {"p99 e2e latency (ms):", "p99_e2el_ms"},
});

}  // namespace

bool lists_benchmark_arguments(std::string_view line) {
  return mentions(line, "Namespace(") && mentions(line, " num_prompts=") && mentions(line, " request_rate=");
}

ServingRuns read_saved_runs(LineReader& lines, Warnings& warnings) {
  ServingRuns result;
  JsonCursor json(lines);
  try {
    while (json.peek()) {
      if (json.enter('[') || json.enter(',') || json.enter(']')) continue;
      if (!json.enter('{')) {
        warnings.emplace_back("Text that is no JSON follows a run; nothing after it is read.");
        break;
      }
      if (auto run = read_saved_run(json, result)) result.runs.push_back(std::move(*run));
    }
  } catch (const JsonCutOff&) {
    warnings.emplace_back("The file is cut off within a run, which is left out.");
  }
  return result;
}

// vLLM prints the rate and the clients before the banner, and a row of equals signs at the end.
ServingRuns read_printed_runs(LineReader& lines, Warnings& warnings) {
  ServingRuns result;
  RunFigures figures;
  std::string model;
  const auto end_run = [&] {
    if (figures.contains("completed"))
      result.runs.emplace_back(run_with(std::exchange(figures, {}))).model = model;
  };
  while (const auto line = lines.next()) {
    const std::string text = lower_case(*line);
    if (mentions(text, "============")) end_run();
    if (lists_benchmark_arguments(*line))
      model = model_name_in(text_before(text_after(*line, " model='"), "'"));
    if (mentions(text, "peak ")) continue;
    for (const auto& [label, key] : printed_labels) {
      if (!mentions(text, label)) continue;
      // A rate is printed as it was typed, and so may have three decimals.
      const std::string padded =
          mentions(label, "traffic") && mentions(text, ".") ? std::string(trimmed(text)) + "0000" : text;
      if (const auto value = number_after(padded, label); value && *value < 1e15) figures[key] = *value;
    }
  }
  if (figures.contains("completed"))
    warnings.emplace_back("The last summary does not end, and may be cut off.");
  end_run();
  return result;
}

}  // namespace tierline
