#pragma once

#include <span>
#include <string>

#include "tierline/core/text.hpp"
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

inline std::string title_of(const SurveyView& view, std::string_view title) {
  return capitalized(view.lead + std::string(title));
}

/// What the survey found: rates, latencies, cache sizes and links.
void add_findings(Report& report, const SurveyView& view);

/// For the curves against message size among these.
Table link_table(std::string path, std::string title, std::span<const Curve> curves);

}  // namespace tierline
