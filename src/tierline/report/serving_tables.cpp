#include "tierline/report/serving_tables.hpp"

#include <fmt/core.h>

namespace tierline {
namespace {

constexpr EnumMap<Obstacle, const char*> obstacle_words{
    {"", "room in the KV cache", "a free sequence (--max-sequences)", "room in a step (--chunk-tokens)"}};

Bytes pool_of_device(const Server& server) {
  return {server.pool.capacity.value / server.deployment.parallel.attention_data};
}

Table share_table(std::string path, std::string title) {
  return {.path = std::move(path),
          .title = std::move(title),
          .nesting = Nesting::by_row,
          .columns = {{"", "", Audience::people}, {"", "share of the time"}, {"", "", Audience::people}}};
}

void add_share(Table& table, std::string_view key, std::string label, double share) {
  constexpr double visible = 5e-4;
  table.rows.push_back({std::string(key),
                        {std::move(label), Share{share}, Bar{share}},
                        share > visible ? Audience::all : Audience::programs});
}

Table limit_table(const PoolView& pool, const std::string& path, const std::string& lead) {
  Table table = share_table(path + "limited_by", capitalized(lead + "what limited each step"));
  for (const Resource resource : every<Resource>) {
    add_share(table, name_of(resource), resource_name(pool.machine(), resource),
              pool.share(pool.usage.limited_by[resource]));
  }
  add_share(table, "idle", "idle", 1 - pool.busy());
  return table;
}

Table queue_table(const PoolView& pool, const std::string& path, const std::string& lead) {
  Table table = share_table(path + "queue_waits_for", capitalized(lead + "what the queue waited for"));
  for (const Obstacle obstacle : std::span(every<Obstacle>).subspan(1))
    add_share(table, name_of(obstacle), obstacle_words[obstacle],
              pool.share(pool.usage.blocked_by[obstacle]));
  return table;
}

Table pool_fields(const PoolView& pool, const std::string& path) {
  const PoolUsage& usage = pool.usage;
  const Gauges mean = usage.history.mean();
  const Gauges& peak = usage.history.peak();
  Table table = program_fields("");
  const auto add = [&](std::string_view key, Value value) {
    add_field(table, path + std::string(key), "", std::move(value));
  };
  add("steps", usage.steps);
  add("preemptions", usage.tally.preemptions);
  add("computed_prompt_tokens", usage.tally.prompt_tokens);
  add("reused_prompt_tokens", usage.tally.reused_tokens);
  add("recomputed_tokens", usage.tally.recomputed_tokens);
  add("evicted_blocks", usage.evictions);
  add("kv_pool_bytes", pool_of_device(pool.server));
  for (const Gauge gauge : every<Gauge>) {
    for (const auto& [key, gauges] : {std::pair("mean", &mean), std::pair("peak", &peak)}) {
      const double level = (*gauges)[gauge];
      add(fmt::format("{}.{}", name_of(gauge), key),
          Amount{gauge < Gauge::cache_used ? level : pool.filled(level)});
    }
  }
  return table;
}

/// Neighbours are joined until there are at most `most`.
std::vector<History::Period> coarsened(const std::vector<History::Period>& periods, std::size_t most) {
  const std::size_t each = ceil_div(periods.size(), most);
  std::vector<History::Period> joined;
  for (std::size_t i = 0; i < periods.size(); ++i) {
    const History::Period& period = periods[i];
    if (i % each == 0) joined.push_back({.start = period.start});
    History::Period& sum = joined.back();
    sum.length += period.length;
    sum.output_tokens += period.output_tokens;
    for (const Gauge gauge : every<Gauge>)
      sum.mean[gauge] = std::lerp(sum.mean[gauge], period.mean[gauge], period.length / sum.length);
  }
  return joined;
}

Table history_table(const PoolView& pool, const std::string& path, const std::string& lead,
                    Audience audience) {
  constexpr std::size_t rows_for_people = 8;
  const bool has_prefixes = pool.usage.history.peak()[Gauge::cache_idle] > 0;
  Table table{
      .path = path + "over_time",
      .title = capitalized(lead + "over time"),
      .columns = {{"start_s", "from"},
                  {"length_s", "", Audience::programs},
                  {"running", "running"},
                  {"waiting", "waiting"},
                  {"output_tokens_per_s", "tokens/s", pool.is_prefill ? Audience::programs : Audience::all},
                  {"kv_wasted", "KV unfilled"},
                  {"kv_prefixes", "idle prefixes", has_prefixes ? Audience::all : Audience::programs},
                  {"kv_used", "KV in use"},
                  {"", "", Audience::people}},
      .note =
          fmt::format("A replica's cache has {} on each device. What is unfilled is part of what is in use.",
                      display(pool_of_device(pool.server))),
      .audience = audience};
  const auto periods = pool.usage.history.periods();
  for (const auto& [start, length, mean, tokens] :
       audience == Audience::people ? coarsened(periods, rows_for_people) : periods) {
    const double used = pool.filled(mean[Gauge::cache_used]);
    const auto count = [&](double level) {
      return Amount{audience == Audience::people && level < 1 ? std::round(100 * level) / 100 : level};
    };
    table.rows.push_back({"",
                          {start, length, count(mean[Gauge::running]), count(mean[Gauge::waiting]),
                           TokenRate{static_cast<double>(tokens) / length.value},
                           Share{pool.filled(mean[Gauge::cache_wasted])},
                           Share{pool.filled(mean[Gauge::cache_idle])}, Share{used}, Bar{used}}});
  }
  return table;
}

}  // namespace

std::string describe(const Slo& slo) {
  std::vector<std::string> terms;
  if (slo.first_token) terms.push_back("a first token within " + display(*slo.first_token));
  if (slo.per_token) terms.push_back("at most " + display(*slo.per_token) + " a token");
  if (slo.whole) terms.push_back("the whole answer within " + display(*slo.whole));
  return list_of(terms, "and");
}

void add_slo_fields(Table& inputs, const Slo& slo) {
  add_field(inputs, "slo_ttft_s", "", or_unknown(slo.first_token));
  add_field(inputs, "slo_tpot_s", "", or_unknown(slo.per_token));
  add_field(inputs, "slo_e2e_s", "", or_unknown(slo.whole));
  add_field(inputs, "slo_share", "", Share{slo.share});
}

Table latency_table(const Serving& serving) {
  const Summary& summary = serving.summary;
  Table table{.title = "Estimated latencies, with the 80% range of the mean",
              .nesting = Nesting::by_row,
              .columns = {{"", "", Audience::people},
                          {"mean", "mean"},
                          {"low", "from"},
                          {"high", "to"},
                          {"p50", "p50"},
                          {"p90", "p90"},
                          {"p99", "p99"},
                          {"max", "most"}}};
  const auto add = [&](const char* key, const char* label, const std::optional<Latencies>& latencies,
                       const std::optional<Estimate>& estimate = {}) {
    if (!latencies) {
      const Unknown none;
      table.rows.push_back(
          {key, {label, none, Blank{}, Blank{}, none, none, none, none}, Audience::programs});
      return;
    }
    const auto end = [&](Seconds Estimate::* which) {
      return estimate ? Value(latencies->mean * ((*estimate).*which / estimate->time)) : Blank{};
    };
    table.rows.push_back({key,
                          {label, latencies->mean, end(&Estimate::low), end(&Estimate::high), latencies->p50,
                           latencies->p90, latencies->p99, latencies->max}});
  };
  add("ttft_s", "first token", summary.first_token, serving.estimates[Measure::ttft]);
  add("tpot_s", "each further token", summary.per_token, serving.estimates[Measure::tpot]);
  add("e2e_s", "whole request", summary.whole);
  add("queue_s", "in the queue", summary.queueing);
  if (serving.service.prefill) add("handover_s", "between the pools", summary.handover);
  return table;
}

Table throughput_table(const Serving& serving, const Slo& slo) {
  const Summary& summary = serving.summary;
  const Simulation& simulation = serving.simulation;
  const auto unless = [](bool is_dull) { return is_dull ? Audience::programs : Audience::all; };
  const auto tokens = [&](Count count) { return TokenRate{per_second(summary, count)}; };
  const Count devices = device_count(serving.service);
  const TokenRate output = tokens(summary.output_tokens);
  const Tally& prompts = (simulation.prefill ? *simulation.prefill : simulation.usage).tally;
  Table table = field_table("", "Estimated throughput");
  const auto add = [&](const char* key, const char* label, Value value, Audience audience = Audience::all) {
    add_field(table, key, label, std::move(value), audience);
  };
  add("duration_s", "simulated time", summary.duration);
  add("completed", "requests completed", summary.completed);
  add("rejected", "rejected", summary.rejected, unless(summary.rejected == 0));
  add("preempted", "preempted", summary.preempted, unless(summary.preempted == 0));
  add("requests_per_s", "requests/s", RequestRate{per_second(summary, summary.completed)});
  add("input_tokens_per_s", "input tokens/s", tokens(summary.input_tokens));
  add("output_tokens_per_s", "output tokens/s", output);
  if (const auto& duration = serving.estimates[Measure::duration]) {
    const auto [low, high] = range_of(output, *duration);
    add("output_tokens_per_s_low", "", low, Audience::programs);
    add("output_tokens_per_s_high", "", high, Audience::programs);
  }
  add("output_tokens_per_s_per_device", "  on each device", output / static_cast<double>(devices),
      unless(devices == 1));
  add("prefix_hit_share", "input found in the prefix cache",
      Share{static_cast<double>(prompts.reused_tokens) /
            static_cast<double>(std::max<Count>(summary.input_tokens, 1))},
      unless(serving.requests.blocks.empty()));
  if (simulation.prefill) {
    add("transfer_s", "mean transfer of a cache",
        simulation.transfers / static_cast<double>(std::max<Count>(summary.completed, 1)));
  }
  if (!is_set(slo)) return table;
  add("slo.attainment", "requests within the SLO", Share{summary.attainment});
  add("slo.met", "", summary.attainment >= slo.share, Audience::programs);
  add("goodput_requests_per_s", "  their requests/s", RequestRate{per_second(summary, summary.good)});
  add("goodput_tokens_per_s", "  their output tokens/s", tokens(summary.good_tokens));
  return table;
}

void add_pool(Report& report, const PoolView& pool, bool is_alone) {
  const std::string path = pool.is_prefill ? "prefill_pool." : "";
  const std::string lead = is_alone ? "" : fmt::format("{} pool: ", pool.is_prefill ? "prefill" : "decode");
  for (Table table : {limit_table(pool, path, lead), queue_table(pool, path, lead), pool_fields(pool, path),
                      history_table(pool, path, lead, Audience::people),
                      history_table(pool, path, lead, Audience::programs)})
    report.sections.emplace_back(std::move(table));
}

}  // namespace tierline
