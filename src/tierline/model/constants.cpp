#include "tierline/model/constants.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/config.hpp"

namespace tierline {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;
constexpr const char* run_with_random_weights = "to time it with random weights, give its config.json alone";

double positive_number(const Config& config, std::string_view key, std::optional<double> fallback = {}) {
  const auto stated = config.find_number(key);
  const double number = stated.value_or(fallback.value_or(0));
  refuse_if(!(number > 0) || !std::isfinite(number),
            fmt::format("{} is {}", key, stated ? "not a number above zero" : "missing"),
            "restore it from the model's original config.json");
  return number;
}

/// Slows each frequency by `factor`, but for the share of it that `kept` gives.
template <class Kept>
void stretch(ModelConstants& constants, double factor, const Kept& kept) {
  for (std::size_t pair = 0; pair < constants.frequencies.size(); ++pair) {
    const double share = std::clamp(kept(pair), 0.0, 1.0);
    constants.frequencies[pair] *= share + ((1 - share) / factor);
  }
}

/// Pairs that turn often within the original length are kept, and those that turn seldom are slowed.
void stretch_as_llama_3(ModelConstants& constants, const Config& rope, double length) {
  const double few = positive_number(rope, "low_freq_factor");
  const double many = positive_number(rope, "high_freq_factor");
  stretch(constants, positive_number(rope, "factor"), [&](std::size_t pair) {
    return ((length * constants.frequencies[pair] / full_turn) - few) / (many - few);
  });
}

/// YaRN does the same along a ramp over the pairs' numbers, and sharpens attention to make up for it.
void stretch_as_yarn(ModelConstants& constants, const Config& rope, double theta, double length,
                     double factor) {
  const auto pairs = static_cast<double>(constants.frequencies.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(length / (times * full_turn)) / std::log(theta);
  };
  double first = pair_that_turns(positive_number(rope, "beta_fast", 32));
  double last = pair_that_turns(positive_number(rope, "beta_slow", 1));
  if (!rope.has("truncate") || rope.flag("truncate"))
    std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, (2 * pairs) - 1);
  const double ramp = last == first ? 0.001 : last - first;
  stretch(constants, factor,
          [&](std::size_t pair) { return 1 - ((static_cast<double>(pair) - first) / ramp); });

  const auto sharpening = [&](double weight) { return 1 + (0.1 * weight * std::log(std::max(factor, 1.0))); };
  const double above = rope.find_number("mscale").value_or(0);
  const double below = rope.find_number("mscale_all_dim").value_or(0);
  constants.rotary_scale =
      positive_number(rope, "attention_factor",
                      above != 0 && below != 0 ? sharpening(above) / sharpening(below) : sharpening(1));
}

}  // namespace

ModelConstants read_constants(const Json& config, Count head_dim) {
  std::vector<std::string> unused_notes;
  const Config whole(config, unused_notes);
  const Config rope =
      whole.find_object("rope_scaling").value_or(whole.find_object("rope_parameters").value_or(whole));
  const std::string activation = whole.find_text("hidden_act").value_or("silu");
  refuse_if(activation != "silu" && activation != "swish",
            fmt::format("hidden_act: there is no kernel for {}", in_quotes(activation)),
            run_with_random_weights);
  for (const Config& each : {whole, rope}) {
    refuse_if(each.find_number("partial_rotary_factor").value_or(1) != 1,
              "partial_rotary_factor: the kernels rotate whole heads", run_with_random_weights);
  }

  ModelConstants constants{.norm_epsilon =
                               positive_number(whole, "rms_norm_eps", ModelConstants().norm_epsilon)};
  const double theta = positive_number(rope, "rope_theta", positive_number(whole, "rope_theta", 10'000));
  for (Count i = 0; i < head_dim; i += 2)
    constants.frequencies.push_back(std::pow(theta, -static_cast<double>(i) / static_cast<double>(head_dim)));

  const std::string type = rope.find_text("rope_type").value_or(rope.find_text("type").value_or("default"));
  const auto original_length = [&] {
    return positive_number(rope, "original_max_position_embeddings",
                           whole.find_number("max_position_embeddings"));
  };
  if (type == "linear") {
    stretch(constants, positive_number(rope, "factor"), [](std::size_t /*pair*/) { return 0.0; });
  } else if (type == "llama3") {
    stretch_as_llama_3(constants, rope, original_length());
  } else if (type == "yarn") {
    stretch_as_yarn(constants, rope, theta, original_length(), positive_number(rope, "factor"));
  } else {
    refuse_if(type != "default", fmt::format("rope_type: there is no kernel for {}", in_quotes(type)),
              run_with_random_weights);
  }
  return constants;
}

}  // namespace tierline
