#include "tierline/report/simulate_report.hpp"

#include <fmt/core.h>

#include "tierline/report/deployment_tables.hpp"
#include "tierline/report/estimate_tables.hpp"
#include "tierline/report/phase_tables.hpp"
#include "tierline/report/serving_tables.hpp"
#include "tierline/report/serving_verdict.hpp"
#include "tierline/report/study_charts.hpp"
#include "tierline/serve/serving_caveats.hpp"

namespace tierline {
namespace {

std::string describe_load(const Load& load) {
  std::string arrivals;
  if (load.concurrency) arrivals = ", " + count_of(*load.concurrency, "client");
  if (load.rate)
    arrivals = fmt::format(", {} requests/s{}", display(*load.rate), load.burstiness < 1 ? " in bursts" : "");
  if (load.trace) return fmt::format("{}, from {}", arrivals, load.trace->name);
  const Workload& mean = load.mean;
  return fmt::format("{}, {} in, {} out{}{}", arrivals, display(mean.input), display(mean.output),
                     load.spread > 0 ? fmt::format(" ({} spread)", display(Share{load.spread})) : "",
                     mean.prefix > 0 ? fmt::format(", {} cached", display(mean.prefix)) : "");
}

Prose service_title(const Serving& serving) {
  const auto& [server, prefill, policy, link, shared] = serving.service;
  std::string text = describe_placement(server.deployment, server.setup.plan);
  if (prefill) {
    text += fmt::format(", with prompts on {} x {}", device_count(prefill->deployment.parallel),
                        prefill->deployment.machine.name);
  }
  return title_line(text + describe_load(serving.load) + technique_words(server.deployment));
}

Table server_fields(const char* path, const Server& server) {
  Table table = deployment_fields(path, server.deployment, server.setup.plan);
  std::erase_if(table.rows, [](const Row& row) {
    return find_name(row.key, make_names("batch", "input", "output", "prefix", "max_sequences", "burst",
                                         "failed_hosts"))
        .has_value();
  });
  add_field(table, "max_sequences", "", server.obstacle.empty() ? Value(server.sequences) : Unknown{});
  add_field(table, "mix", "", server.rules.mixes);
  add_field(table, "prefix_cache", "", server.rules.caches_prefixes);
  return table;
}

Table serving_inputs(const ServingQuestion& question, const Serving& serving) {
  const Load& load = serving.load;
  Table table = server_fields("inputs", serving.service.server);
  const auto add = [&](const char* key, Value value) { add_field(table, key, "", std::move(value)); };
  const auto if_drawn = [&](Value value) { return load.trace ? Value(Unknown{}) : std::move(value); };
  add("concurrency", or_unknown(load.concurrency));
  add("rate", or_unknown(load.rate));
  add("burstiness", if_drawn(Amount{load.burstiness}));
  add("trace", load.trace ? Value(load.trace->name) : Unknown{});
  add("requests", std::ssize(serving.requests.list));
  add("warm_up", load.warm_up);
  add("input", if_drawn(load.mean.input));
  add("output", if_drawn(load.mean.output));
  add("prefix", if_drawn(load.mean.prefix));
  add("length_spread", if_drawn(Share{load.spread}));
  add("lengths", if_drawn(name_value(load.lengths)));
  add("seed", load.seed);
  add("router", name_value(question.policy));
  add("transfer", question.prefill ? name_value(serving.service.link) : Unknown{});
  add_slo_fields(table, question.slo);
  return table;
}

Table outcome_fields(const ServingQuestion& question, const Serving& serving) {
  const auto& saturation = serving.saturation;
  Table table = program_fields("");
  add_field(table, "loads", "", true);
  add_field(table, "limit", "",
            serving.summary.completed > 0 ? Value(std::string(name_of(serving.bottleneck))) : Unknown{});
  add_field(table, "steadiness", "", name_value(serving.steadiness));
  add_field(table, "offered_requests_per_s", "", or_unknown(serving.offered));
  add_field(table, "saturation_requests_per_s", "",
            saturation && saturation->is_reached ? Value(saturation->rate) : Unknown{});
  if (const auto& relieved = serving.relieved)
    add_field(table, "gain_with_twice_the_room", "", Factor{serving.summary.duration / relieved->duration});
  if (!question.finds_rate) return table;
  const auto if_found = [&](RequestRate rate) { return serving.highest_rate ? Value(rate) : Unknown{}; };
  add_field(table, "highest_requests_per_s", "", or_unknown(serving.highest_rate));
  add_field(table, "highest_requests_per_s_low", "", if_found(serving.highest_range.front()));
  add_field(table, "highest_requests_per_s_high", "", if_found(serving.highest_range.back()));
  return table;
}

}  // namespace

Report simulate_report(const ServingQuestion& question, const Serving& serving, bool engine_was_named) {
  const Service& service = serving.service;
  Table inputs = serving_inputs(question, serving);
  if (const auto obstacle = obstacle_to(service)) {
    Table outcome = program_fields("");
    add_field(outcome, "loads", "", false);
    const Prose verdict = verdict_lines({fmt::format("The model cannot load: {}.", *obstacle),
                                         "`tierline fit` with the same deployment finds what would."});
    return {.command = "simulate", .sections = {service_title(serving), verdict, inputs, outcome}};
  }

  const std::vector<PoolView> pools = pools_of(service, serving.simulation);

  Prose verdict = serving_verdict(question, serving);
  Caveats caveats = caveats_for(serving);
  if (!engine_was_named)
    caveats.assumptions.insert(caveats.assumptions.begin(),
                               "No engine was named; choose another with --engine.");
  const auto& per_step = serving.estimates[Measure::tpot];
  if (const auto& quoted = per_step ? per_step : serving.estimates[Measure::ttft]) {
    if (const auto doubts = describe_doubts(*quoted)) verdict.sentences.push_back(*doubts);
    note_calibration(inputs, caveats, service.server.deployment, *quoted);
  }

  Report report{.command = "simulate", .sections = {service_title(serving), verdict, inputs}};
  if (service.prefill) report.sections.emplace_back(server_fields("inputs.prefill_pool", *service.prefill));
  report.sections.insert(report.sections.end(), {outcome_fields(question, serving), latency_table(serving),
                                                 throughput_table(serving, question.slo)});
  for (const PoolView& pool : pools) add_pool(report, pool, pools.size() == 1);
  if (per_step) add_estimate_parts(report, "tpot_s", "A token", *per_step, Audience::all);
  add_charts(report, serving);
  add_caveats(report, caveats);
  return report;
}

}  // namespace tierline
