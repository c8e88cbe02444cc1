#pragma once

#include "tierline/report/survey_tables.hpp"

namespace tierline {

/// What a survey's findings rest on: the environment, every reading, and how each step ended.
void add_evidence(Report& report, const SurveyView& view);

/// For programs.
Table reading_table(std::string path, std::span<const Curve> curves);

/// People see only those that did not pass.
Table check_table(std::string path, std::string title, std::span<const Check> checks);

}  // namespace tierline
