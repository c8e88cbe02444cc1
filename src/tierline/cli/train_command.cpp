#include "tierline/cli/commands.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/cli/training_flags.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/report/train_report.hpp"

namespace tierline::cli {
namespace {

Outcome run_train(const Arguments& arguments) {
  TrainingQuestions questions{.phase = arguments.choice<TrainingPhase>("--phase"),
                              .breakdown = read_breakdown(arguments, Grouping::role),
                              .tokens = arguments.parsed("--tokens", parse_budget),
                              .price = arguments.parsed("--price", parse_positive)};
  const auto [training, wishes, devices] = read_training(arguments);
  if (devices) questions.search = search_layouts(training, wishes, *devices);
  const TrainingLayout layout =
      questions.search ? questions.search->best.front().layout : plainest_layout(wishes);
  return {train_report(training, assess(training, layout), questions)};
}

}  // namespace

Command train_command() {
  std::vector<Parameter> parameters = training_parameters();
  parameters.insert(parameters.end(),
                    {{"--tokens", "N", "Of the whole run, for its days: 300B, 15T"},
                     {"--price", "PRICE", "Of a device for an hour"},
                     {"--phase", "PHASE", "Show the ledger of forward, backward or optimizer (default: all)"},
                     by_flag(Grouping::role),
                     tier_flag()});
  return {.name = "train",
          .summary = "Whether training fits, how long a step takes, and what to change",
          .parameters = parameters,
          .examples = {"train llama-3.1-8b --device h100-sxm --dp 8 --zero 3 --seq 8k --global-batch 64 "
                       "--tokens 100B --price 2.5",
                       "train llama-3.1-8b --device rtx-4090 --lora-rank 16 --weights nf4 --recompute full",
                       "train llama-3.1-70b --device h100-sxm --devices 64 --seq 8k --global-batch 256 "
                       "--engine megatron"},
          .run = run_train};
}

}  // namespace tierline::cli
