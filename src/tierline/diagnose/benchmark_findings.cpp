#include "tierline/diagnose/benchmark_findings.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace tierline {
namespace {

constexpr const char* trace_a_server =
    "vllm bench serve --profile ...  # on a server with its torch profiler on; then inspect the trace";
constexpr const char* scrape_a_server = "curl -s localhost:8000/metrics > metrics.txt  # under load";

/// Of the runs that `badness` gives a share for, the worst.
struct WorstRun {
  const ServingRun* run = nullptr;
  std::string name;  ///< " in run 2 and 3 more", or empty for a file with one
  double share = 0;
};

template <class Badness>
WorstRun worst_run(const std::vector<ServingRun>& runs, const Badness& badness) {
  WorstRun worst;
  Count count = 0;
  for (const ServingRun& run : runs) {
    const double share = badness(run);
    count += share > 0 ? 1 : 0;
    if (share > worst.share) worst = {&run, "", std::min(share, 1.0)};
  }
  if (worst.run != nullptr && runs.size() > 1)
    worst.name = fmt::format(" in run {}{}", worst.run - runs.data() + 1,
                             count > 1 ? fmt::format(" and {} more", count - 1) : "");
  return worst;
}

double seconds_or_zero(std::optional<Seconds> time) { return time.value_or(Seconds{}).value; }

/// A run ends with its last request, so even an idle server seems to fall behind by that one's latency.
double shortfall_of(const ServingRun& run) {
  if (!run.offered || !run.served || !run.completed || !run.duration || run.offered->value <= 0) return 0;
  const auto requests = static_cast<double>(std::max<Count>(*run.completed, 1));
  const double tokens = static_cast<double>(run.output_tokens.value_or(0)) / requests;
  const double sending = requests / run.offered->value;
  // A client that is held to a few requests at once sends no faster than they finish.
  const double latency = seconds_or_zero(run.mean_ttft) + (tokens * seconds_or_zero(run.mean_tpot));
  if (run.concurrency && run.served->value * latency > 0.9 * static_cast<double>(*run.concurrency)) return 0;
  const bool lags = run.duration->value > (1.15 * sending) + (2 * tokens * seconds_or_zero(run.mean_tpot));
  return lags && seconds_or_zero(run.p99_ttft) > 0.05 * sending ? 1 - (*run.served / *run.offered) : 0;
}

void check_serving_runs(std::vector<Finding>& findings, const std::vector<ServingRun>& runs) {
  const auto failures = [](const ServingRun& run) {
    const auto failed = static_cast<double>(run.failed.value_or(0));
    return run.completed == 0
               ? 1
               : failed / std::max(failed + static_cast<double>(run.completed.value_or(0)), 1.0);
  };
  if (const auto [run, name, share] = worst_run(runs, failures); run != nullptr) {
    findings.push_back({Problem::failed_requests,
                        "Requests failed" + name,
                        run->completed == 0 ? "None succeeded."
                                            : fmt::format("{} failed, which the latencies leave out.",
                                                          count_of(run->failed.value_or(0), "request")),
                        "Read the server's log: look for prompts over its longest context, and for timeouts.",
                        "Figures that can be trusted.",
                        {.share = Share{std::max(share, 0.01)}}});
  }
  if (const auto [run, name, share] = worst_run(runs, shortfall_of); run != nullptr) {
    findings.push_back(
        {Problem::overload,
         "The server falls behind" + name,
         fmt::format("It was offered {} requests a second and served {}; the slowest first tokens took {}.",
                     display(run->offered.value_or(RequestRate{})),
                     display(run->served.value_or(RequestRate{})),
                     display(run->p99_ttft.value_or(Seconds{}))),
         "Lower the rate or add replicas: `tierline simulate --find rate` gives the most that meets a "
         "target.",
         "First tokens that wait for their prefill alone.",
         {.share = Share{share}}});
  }
  const auto stalls = [](const ServingRun& run) {
    const double usual = seconds_or_zero(run.median_itl);
    const double mean = seconds_or_zero(run.mean_tpot);
    return usual > 0 && seconds_or_zero(run.p99_itl) > 3 * usual && mean > 1.1 * usual ? 1 - (usual / mean)
                                                                                       : 0;
  };
  if (const auto [run, name, share] = worst_run(runs, stalls); run != nullptr) {
    findings.push_back(
        {Problem::stalled_decode,
         "Decoding stalls" + name,
         fmt::format("The usual gap between tokens is {}, but one in a hundred takes {}, and the mean is {}.",
                     display(run->median_itl.value_or(Seconds{})), display(run->p99_itl.value_or(Seconds{})),
                     display(run->mean_tpot.value_or(Seconds{}))),
         "Other requests' prompts are the usual cause: lower the tokens in a step, or prefill on other "
         "devices. Preemption does the same.",
         fmt::format("Up to {} on the time per token; throughput gains less, or nothing.",
                     display(Factor{1 / std::max(1 - share, 1e-3)})),
         {.share = Share{share}}});
  }
}

/// The same model, settings and test, with an empty cache.
const LlamaBenchRun* shallow_twin(const LlamaBench& bench, const LlamaBenchRun& deep) {
  const auto twin = std::ranges::find_if(bench.runs, [&](const LlamaBenchRun& run) {
    return run.depth == 0 && run.prompt == deep.prompt && run.generated == deep.generated &&
           run.model == deep.model && run.settings == deep.settings;
  });
  return twin == bench.runs.end() ? nullptr : &*twin;
}

}  // namespace

Diagnosis diagnose(const ServingRuns& all) {
  const auto rate_of = [](const ServingRun& run) { return run.output_rate.value_or(TokenRate{}).value; };
  const ServingRun& best = *std::ranges::max_element(all.runs, {}, rate_of);
  const std::string subject =
      all.runs.size() > 1 ? fmt::format("The fastest of {} runs", all.runs.size()) : "The run";
  Diagnosis diagnosis{.unknown = {{"what limits a step", trace_a_server}}};
  if (best.output_rate) {
    diagnosis.headline = fmt::format("{} made {} tokens/s", subject, display(*best.output_rate));
    if (best.mean_ttft && best.mean_tpot)
      diagnosis.headline += fmt::format(", with {} to a first token and {} for each later one",
                                        display(*best.mean_ttft), display(*best.mean_tpot));
    diagnosis.headline += ".";
    diagnosis.unknown.push_back({"use of the KV cache, and preemptions", scrape_a_server});
  } else {
    diagnosis.headline = best.mean_latency
                             ? fmt::format("A whole batch takes {}. The file does not say of what.",
                                           display(*best.mean_latency))
                             : "The summary has no throughput.";
  }
  check_serving_runs(diagnosis.findings, all.runs);
  rank(diagnosis.findings);
  return diagnosis;
}

Diagnosis diagnose(const ServerMetrics& metrics) {
  constexpr Share full_cache{0.9};
  const Count preemptions = metrics.preemptions.value_or(0);
  const Count waiting = metrics.waiting.value_or(0);
  const bool is_full = metrics.cache_use >= full_cache;
  const std::string cache = metrics.cache_use ? display(*metrics.cache_use) + " full" : "of unknown use";
  std::vector<std::string> counts;
  if (metrics.running) counts.push_back(count_of(*metrics.running, "request") + " running");
  if (metrics.waiting) counts.push_back(display(waiting) + " waiting");
  if (metrics.preemptions) counts.push_back(count_of(preemptions, "preemption"));
  constexpr const char* more_room =
      "Give the cache room: --kv-cache-dtype fp8, a higher --gpu-memory-utilization, smaller weights, or "
      "more devices. `tierline fit` says what each gives.";
  Diagnosis diagnosis{
      .headline = fmt::format("The KV cache is {}{}{}.", cache, counts.empty() ? "" : ", with ",
                              list_of(counts, "and")),
      .limit = is_full && waiting + preemptions > 0 ? Constraint::capacity : Constraint::unknown,
      .unknown = {{"what limits a step", trace_a_server}},
      .assumptions = {
          "Totals and means are since the server started; the rest is the most that any scrape saw."}};
  if (preemptions > 0) {
    diagnosis.findings.push_back(
        {Problem::preemption, "The cache runs out, and requests are preempted",
         fmt::format("There were {}{}. Each throws a sequence's cache away, to be computed again.",
                     count_of(preemptions, "preemption"),
                     metrics.requests ? " in " + count_of(*metrics.requests, "request") : ""),
         std::string(more_room) + " Or lower --max-num-seqs.",
         "The prefill that is repeated, and the stalls that it causes."});
  }
  const double queueing = seconds_or_zero(metrics.mean_queueing);
  const double latency = seconds_or_zero(metrics.mean_latency);
  if (waiting > 0 || queueing > 0.1 * std::max(latency, 1e-3)) {
    const Stake stake = queueing > 0.01 * latency && latency > 0 ? stake_of({queueing}, {latency}) : Stake{};
    diagnosis.findings.push_back(
        {Problem::overload, "Requests queue",
         fmt::format("{} waited, with the cache {}{}.", count_of(waiting, "request"), cache,
                     stake.time ? fmt::format("; a request spends {} of its {} in the queue",
                                              display(Seconds{queueing}), display(Seconds{latency}))
                                : ""),
         is_full ? more_room
                 : "The cache was not what held them back: raise --max-num-seqs or --max-num-batched-tokens, "
                   "or add replicas.",
         stake.time ? gain_from(stake) : "Their time in the queue.", stake});
  }
  rank(diagnosis.findings);
  return diagnosis;
}

std::string test_name(const LlamaBenchRun& run) {
  std::string name = run.prompt > 0 ? fmt::format("pp{}", run.prompt) : "";
  if (run.generated > 0) name += fmt::format("{}tg{}", name.empty() ? "" : "+", run.generated);
  return run.depth > 0 ? fmt::format("{} @ d{}", name, run.depth) : name;
}

Diagnosis diagnose(const LlamaBench& bench) {
  const auto decodes = [](const LlamaBenchRun& run) { return run.prompt == 0 ? run.rate.value : 0; };
  const LlamaBenchRun& best = *std::ranges::max_element(bench.runs, {}, decodes);
  Diagnosis diagnosis{
      .headline = fmt::format("{} runs {} at {} tokens/s.", best.model, test_name(best), display(best.rate)),
      .unknown = {{"the floor, which depends on the model's layers",
                   "tierline explain MODEL.gguf --device DEVICE --engine llama.cpp"}}};
  const auto spread = [](const LlamaBenchRun& run) { return run.deviation / run.rate; };
  if (const LlamaBenchRun& noisiest = *std::ranges::max_element(bench.runs, {}, spread);
      spread(noisiest) > 0.05) {
    diagnosis.findings.push_back(
        {Problem::noise, "Repeats of " + test_name(noisiest) + " differ",
         fmt::format("Their deviation is {} of their mean.", share_text(spread(noisiest))),
         "Stop other work, check for throttling, and repeat more often with -r.",
         "Figures that can be compared."});
  }
  const auto deepest = std::ranges::max_element(
      bench.runs, {}, [](const LlamaBenchRun& run) { return std::pair(run.depth, run.generated); });
  if (const LlamaBenchRun* twin = shallow_twin(bench, *deepest);
      twin != nullptr && deepest->rate < twin->rate * 0.75) {
    const auto flash = deepest->settings.find("fa");
    const bool lacks_flash = flash != deepest->settings.end() && flash->second == "0";
    diagnosis.findings.push_back(
        {Problem::long_context,
         "The context slows it",
         fmt::format("{} runs at {} tokens/s, and with an empty cache at {}.", test_name(*deepest),
                     display(deepest->rate), display(twin->rate)),
         lacks_flash ? "Turn flash attention on, with -fa 1."
                     : "Read less of the cache: -ctk q8_0 -ctv q8_0 about halves it.",
         fmt::format("At most {}, which is the empty cache's rate.",
                     display(Factor{twin->rate / deepest->rate})),
         {.share = Share{1 - (deepest->rate / twin->rate)}}});
  }
  rank(diagnosis.findings);
  return diagnosis;
}

RequestTotals totals_of(const RequestTrace& trace) {
  constexpr Seconds minute{60};
  const Requests& requests = trace.requests;
  const std::vector<Request>& list = requests.list;
  RequestTotals totals{std::ssize(list) + trace.failed, trace.failed_input, trace.failed_output, 0,
                       list.back().arrival};
  Count busiest = 0;
  auto earliest = list.begin();
  for (auto request = list.begin(); request != list.end(); ++request) {
    totals.input_tokens += request->input;
    totals.output_tokens += request->output;
    totals.longest_input = std::max<Count>(totals.longest_input, request->input);
    while (request->arrival - earliest->arrival >= minute) ++earliest;
    busiest = std::max(busiest, request - earliest + 1);
  }
  if (totals.span.value > 0)
    totals.mean_rate = RequestRate{static_cast<double>(list.size() - 1) / totals.span.value};
  if (totals.span >= minute) totals.peak_rate = RequestRate{static_cast<double>(busiest) / minute.value};
  if (!requests.blocks.empty()) {
    // Blocks are numbered as they first appear.
    const Count repeats = std::ssize(requests.blocks) - std::ranges::max(requests.blocks) - 1;
    totals.shared_input = Share{static_cast<double>(repeats * requests.block_tokens) /
                                static_cast<double>(totals.input_tokens)};
  }
  return totals;
}

Diagnosis diagnose(const RequestTrace& trace) {
  const RequestTotals totals = totals_of(trace);
  const auto each = [&](Count tokens) {
    return display(Amount{static_cast<double>(tokens) / static_cast<double>(totals.requests)});
  };
  return {
      .headline = fmt::format("{} over {}, with {} tokens in and {} out on average.",
                              count_of(totals.requests, "request"), display(totals.span),
                              each(totals.input_tokens), each(totals.output_tokens)),
      .unknown = {{"what a server makes of them", "tierline simulate MODEL --device DEVICE --trace FILE"}},
      .assumptions = trace.assumptions};
}

}  // namespace tierline
