#include "tierline/cli/explorer.hpp"

#include <fmt/core.h>

#include "tierline/cli/deployment_flags.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/text.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"
#include "tierline/report/explain_report.hpp"
#include "tierline/report/markup.hpp"
#include "tierline/report/render.hpp"

namespace tierline::cli {
namespace {

enum class Guess : std::uint8_t { memory, link, capacity, compute };
constexpr auto names_of(Guess /*tag*/) { return make_names("memory", "link", "capacity", "compute"); }
constexpr EnumMap<Guess, const char*> guess_words{{"memory bandwidth", "a link", "capacity", "compute"}};

struct Example {
  const char* title;
  const char* story;
  const char* query;
};

constexpr std::array page_examples{
    Example{"One user chats", "Llama-3.1-8B writes an answer on an H100, a token at a time.",
            "model=llama-3.1-8b&device=h100-sxm&batch=1&input=1024&phase=decode"},
    Example{"Eight cheaper cards", "Llama-3.1-70B reads a prompt of 4,096 tokens, split over eight L40S.",
            "model=llama-3.1-70b&device=l40s&tp=8&batch=1&input=4096&phase=prefill"},
    Example{"Many long documents", "Llama-3.1-8B answers 32 users on an H100, each with 32,768 tokens.",
            "model=llama-3.1-8b&device=h100-sxm&batch=32&input=32768&phase=decode"},
    Example{"A long prompt", "Llama-3.1-8B reads 8,192 tokens on an H100.",
            "model=llama-3.1-8b&device=h100-sxm&batch=1&input=8192&phase=prefill"}};

std::string examples_page() {
  std::string html =
      "<h1>What limits it?</h1>\n<p>Guess, and see. Then change the model, the device or the load, and watch "
      "the limit move.</p>\n<div class=\"examples\">\n";
  for (const auto& [title, story, query] : page_examples) {
    html += fmt::format("<section><h2>{}</h2><p>{}</p><p class=\"choices\">", title, story);
    for (const Guess guess : every<Guess>)
      html += fmt::format(R"(<a href="/?{}&amp;guess={}">{}</a>)", markup_text(query), name_of(guess),
                          capitalized(guess_words[guess]));
    html += fmt::format("</p><p><a href=\"/?{}\">Just show me</a></p></section>\n", markup_text(query));
  }
  return html + "</div>\n<p><a href=\"/?batch=1\">Skip the examples</a></p>\n";
}

Guess true_limit(const Explanation& explanation) {
  const Resource limit = limit_of(explanation.evaluation.phases[explanation.focus].floor);
  if (!fits(explanation.evaluation.capacity)) return Guess::capacity;
  if (limit == Resource::compute) return Guess::compute;
  return is_link(limit) ? Guess::link : Guess::memory;
}

std::string value_in(const PageState& state, const std::string& key, const std::string& usual) {
  const auto found = state.find(key);
  return found == state.end() ? usual : std::string(trimmed(found->second));
}

std::string flag_of(const std::string& key) { return key == "model" ? "MODEL" : "--" + key; }

}  // namespace

Explorer::Explorer(const std::vector<std::string>& models, const std::vector<std::string>& devices,
                   const std::string& calibration)
    : m_calibration(calibration) {
  Control model{"model", "Model", models, models.empty() ? "llama-3.1-8b" : models.front()};
  Control device{"device", "Device", devices, devices.empty() ? "h100-sxm" : devices.front()};
  for (const std::string& name : models) m_loaders.models.get(name, load_model);
  for (const std::string& name : devices) m_loaders.devices.get(name, load_device);
  for (const std::string_view name : preset_names()) {
    m_loaders.models.get(std::string(name), load_preset);
    add_once(model.choices, std::string(name));
  }
  for (const Machine& machine : catalogue()) {
    m_loaders.devices.get(machine.id, [&](const std::string&) { return machine; });
    add_once(device.choices, machine.id);
  }
  Arguments given;
  if (!calibration.empty()) given.set("--calibration", {calibration});
  m_loaders.calibrations.get(calibration, [&](const std::string&) { return read_calibration(given); });
  Control weights{"weights", "Weights", {""}};
  Control cache{"kv", "KV cache", {""}};
  for (const WeightScheme& scheme : weight_schemes()) weights.choices.push_back(scheme.name);
  for (const Format& format : kv_formats()) cache.choices.emplace_back(format.name);
  m_controls = {model,
                device,
                {"tp", "Devices (--tp)", {}, "1"},
                weights,
                cache,
                {"engine", "Engine", {"", "vllm", "sglang", "tensorrt-llm", "llama.cpp", "transformers"}},
                {"batch", "Batch", {}, "1"},
                {"input", "Context", {}, "1024"},
                {"output", "Output", {}, "128"},
                {"phase", "Phase", {"decode", "prefill", "request"}, "decode"}};
}

Arguments Explorer::arguments_of(const PageState& state) const {
  Arguments arguments;
  for (const Control& control : m_controls) {
    const std::string value = value_in(state, control.key, control.usual);
    refuse_if(!control.choices.empty() && std::ranges::count(control.choices, value) == 0,
              fmt::format("{} is no {} of this page", in_quotes(value), control.key),
              "choose one from the list, or name your own file when you start tierline ui");
    if (!value.empty()) arguments.set(flag_of(control.key), {value});
  }
  if (!m_calibration.empty()) arguments.set("--calibration", {m_calibration});
  return arguments;
}

std::string Explorer::form(const PageState& state) const {
  std::string html = "<form action=\"/\" autocomplete=\"off\">\n";
  for (const Control& control : m_controls) {
    const std::string value = value_in(state, control.key, control.usual);
    html += "<label>" + control.label;
    if (control.choices.empty()) {
      html +=
          fmt::format(R"(<input name="{}" value="{}" inputmode="numeric">)", control.key, markup_text(value));
    } else {
      html += fmt::format(R"(<select name="{}">)", control.key);
      for (const std::string& choice : control.choices)
        html +=
            fmt::format(R"(<option value="{}"{}>{}</option>)", markup_text(choice),
                        choice == value ? " selected" : "", choice.empty() ? "default" : markup_text(choice));
      html += "</select>";
    }
    html += "</label>\n";
  }
  return html + "<noscript><input type=\"submit\" value=\"Explain\"></noscript>\n</form>\n";
}

std::string Explorer::answer(const PageState& state) {
  try {
    const Arguments arguments = arguments_of(state);
    const Explanation explanation =
        explain(read_deployment(arguments, m_loaders).deployment, arguments.choice<PhaseKind>("--phase"));
    std::string command = "tierline explain " + shell_word(arguments.text("MODEL"));
    for (const Control& control : m_controls) {
      const std::string flag = flag_of(control.key);
      if (flag != "MODEL" && arguments.has(flag) &&
          (flag == "--device" || arguments.text(flag) != control.usual))
        command += fmt::format(" {} {}", flag, shell_word(arguments.text(flag)));
    }
    if (!m_calibration.empty()) command += " --calibration " + shell_word(m_calibration);
    const Guess limit = true_limit(explanation);
    const auto guess = find_name(value_in(state, "guess", ""), enum_names<Guess>);
    std::string lead = "The";
    if (guess)
      lead = every<Guess>[*guess] == limit ? "Right: the"
                                           : fmt::format("Not {}: the", guess_words[every<Guess>[*guess]]);
    return fmt::format(
        "<pre id=\"command\">{}</pre>\n<p id=\"limit\" class=\"warnings\" data-limit=\"{}\"><strong>{} limit "
        "is {}.</strong>{}</p>\n{}",
        markup_text(command), name_of(limit), lead, guess_words[limit],
        limit == Guess::capacity
            ? " It does not fit, so the times below are those that it would have if it did."
            : "",
        html_body(explain_report(explanation, {})));
  } catch (const InputError& error) {
    return fmt::format("<p id=\"error\" class=\"warnings\">{}.</p>\n",
                       markup_text(capitalized(error.what())));
  }
}

std::string Explorer::page(const PageState& state) {
  if (state.empty()) return html_page("tierline", examples_page(), true);
  return html_page("tierline",
                   fmt::format("<p><a href=\"/\">Examples</a></p>\n{}<div id=\"answer\">\n{}</div>\n",
                               form(state), answer(state)),
                   true);
}

}  // namespace tierline::cli
