#include "tierline/cli/claim.hpp"
#include "tierline/cli/commands.hpp"
#include "tierline/cli/deployment_flags.hpp"
#include "tierline/cli/served_names.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/model/load.hpp"
#include "tierline/report/comparison.hpp"
#include "tierline/report/explain_report.hpp"
#include "tierline/report/model_report.hpp"
#include "tierline/report/plan_report.hpp"

namespace tierline::cli {
namespace {

Outcome run_plan(const StatedDeployment& stated, Arguments arguments) {
  for (const char* flag : {"--phase", "--by", "--tier", "--against"})
    refuse_if(arguments.has(flag), std::string(flag) + " does not go with --measurement-plan",
              "leave one out");
  const Deployment deployment = with_engine(stated.deployment);
  arguments.set("MODEL", {stated.model});
  if (!stated.deployment.engine)
    arguments.set("--engine", {std::string(name_of(timed_engine(deployment).kind))});
  Report report = plan_report(
      plan_measurements(deployment, served_names(stated, deployment), deployment_words(arguments)));
  add_unused_flags(report, stated);
  return {report};
}

Outcome run_explain(const Arguments& arguments) {
  if (arguments.has("--measurement-script")) return {measuring_script()};
  const StatedDeployment stated = read_deployment(arguments);
  if (arguments.has("--measurement-plan")) return run_plan(stated, arguments);
  const Explanation explanation = explain(stated.deployment, arguments.choice<PhaseKind>("--phase"));
  Report report = explain_report(explanation, read_breakdown(arguments, Grouping::role));
  add_unused_flags(report, stated);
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
  std::vector<Parameter> parameters = deployment_parameters();
  parameters.insert(
      parameters.end(),
      {{"--phase", "PHASE", "Look closely at prefill, decode or request (default: decode)"},
       by_flag(Grouping::role),
       tier_flag(),
       {"--against", "FILE", "Show what changed since this saved JSON result"},
       {"--measurement-plan", "", "Give the commands that would test this answer, and what each should show",
        Parameter::Arity::no_value},
       {"--measurement-script", "", "Give the Python program that a plan for transformers runs",
        Parameter::Arity::no_value}});
  return {
      .name = "explain",
      .summary = "Where a model's bytes go, what limits it, and what would help",
      .parameters = parameters,
      .examples =
          {"explain llama-3.1-70b --device h100-sxm --tp 4 --batch 32 --input 4096 --output 512",
           "explain qwen3-8b --device rtx-4090 --weights int4 --input 32k --phase prefill --by operator",
           "explain deepseek-v3 --device h200 --tp 16 --ep 16 --attention-dp 16 --batch 512 --engine sglang",
           "explain llama-3.1-8b --device h100-sxm --batch 8 --measurement-plan",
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
