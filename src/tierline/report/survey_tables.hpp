#pragma once

#include <span>
#include <string>

#include "tierline/measure/survey.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

/// A survey, and where its sections go.
struct SurveyView {
  const Survey& survey;
  const Machine* datasheet = nullptr;
  std::string prefix;  ///< of its JSON paths: empty, or ending in a dot
  std::string lead;    ///< of its titles: empty, or ending in a space
};

/// What a buyer wants: rates, latencies, cache sizes and links.
void add_findings(Report& report, const SurveyView& view);

/// What they rest on: the environment, every reading, and how each step ended.
void add_evidence(Report& report, const SurveyView& view);

/// For the curves against message size among these.
Table link_table(std::string path, std::string title, std::span<const Curve> curves);

/// For programs.
Table reading_table(std::string path, std::span<const Curve> curves);

/// People see only those that did not pass.
Table check_table(std::string path, std::string title, std::span<const Check> checks);

}  // namespace tierline
