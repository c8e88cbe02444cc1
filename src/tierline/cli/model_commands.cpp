#include "tierline/cli/commands.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/model/load.hpp"
#include "tierline/report/comparison.hpp"
#include "tierline/report/explain_report.hpp"
#include "tierline/report/model_report.hpp"

namespace tierline::cli {
namespace {

constexpr const char* model_help = "A preset, a config.json, a checkpoint folder, a GGUF or a Hub id";

Deployment read_deployment(const Arguments& arguments) {
  const Workload usual;
  return {.model = load_model(arguments.text("MODEL")),
          .machine = read_machine(arguments, arguments.text("--device")),
          .workload = {.batch = arguments.count("--batch", limits::sequences).value_or(usual.batch),
                       .input = arguments.count("--input", limits::tokens).value_or(usual.input),
                       .output = arguments.count("--output", limits::tokens).value_or(usual.output)},
          .weights = read_weights(arguments),
          .kv = read_kv(arguments),
          .tensor_parallel = read_tp(arguments),
          .fusion = read_fusion(arguments),
          .attention = read_attention(arguments),
          .overlap = read_overlap(arguments),
          .routing = read_routing(arguments),
          .headroom = arguments.parsed("--headroom", parse_share).value_or(0)};
}

Outcome run_explain(const Arguments& arguments) {
  const Explanation explanation = explain(read_deployment(arguments), arguments.choice<PhaseKind>("--phase"));
  Report report = explain_report(explanation, read_breakdown(arguments, Grouping::role));
  if (arguments.has("--against")) add_comparison(report, read_document(arguments.text("--against")));
  return {report};
}

Outcome run_model(const Arguments& arguments) {
  if (!arguments.has("MODEL")) {
    for (const std::string flag : {"--context", "--weights", "--kv", "--tp"}) {
      if (arguments.has(flag))
        throw InputError(flag + " needs a model", "name one, as in: tierline model llama-3.1-8b");
    }
    return {preset_report()};
  }
  return {model_report({.model = load_model(arguments.text("MODEL")),
                        .weights = read_weights(arguments),
                        .kv = read_kv(arguments),
                        .context = arguments.count("--context", limits::tokens),
                        .tensor_parallel = read_tp(arguments)})};
}

}  // namespace

Command explain_command() {
  return {.name = "explain",
          .summary = "Where a model's bytes go, what limits it, and what would help",
          .parameters = {{"MODEL", "", model_help, Parameter::Arity::required},
                         device_flag(),
                         {"--batch", "N", "Sequences at a time (default: 1)"},
                         {"--input", "N", "Prompt tokens in each; 32k is 32,768 (default: 1024)"},
                         {"--output", "N", "Tokens generated for each (default: 128)"},
                         weights_flag("the model's"),
                         kv_flag(),
                         tp_flag(),
                         {"--devices-per-host", "N", "More ranks than this span hosts (default: 8)"},
                         {"--network", "RATE", "Between hosts, a device (default: usual for its class)"},
                         set_flag(),
                         {"--headroom", "SHARE", "Capacity to hold back, as 0.1 or 10% (default: 0)"},
                         routing_flag(),
                         attention_flag(),
                         fusion_flag(),
                         overlap_flag(),
                         {"--phase", "PHASE", "Look closely at prefill, decode or request (default: decode)"},
                         by_flag(Grouping::role),
                         tier_flag(),
                         {"--against", "FILE", "Show what changed since this saved JSON result"}},
          .examples =
              {"explain llama-3.1-70b --device h100-sxm --tp 4 --batch 32 --input 4096 --output 512",
               "explain qwen3-8b --device rtx-4090 --weights int4 --input 32k --phase prefill --by operator",
               "explain llama-3.1-8b --device h100-sxm --format json --out before.json",
               "explain llama-3.1-8b --device h200 --kv fp8 --against before.json"},
          .run = run_explain};
}

Command model_command() {
  return {.name = "model",
          .summary = "What is in a model; without one, list the presets",
          .parameters = {{"MODEL", "", model_help},
                         {"--context", "N", "Tokens to size the cache for (default: the model's longest)"},
                         weights_flag("the model's"),
                         kv_flag(),
                         tp_flag()},
          .examples = {"model", "model mistral-7b-v0.1 --context 32k --weights int4"},
          .run = run_model};
}

}  // namespace tierline::cli
