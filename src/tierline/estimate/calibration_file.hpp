#pragma once

#include <string>

#include "tierline/estimate/calibration.hpp"
#include "tierline/io/document.hpp"

namespace tierline {

// docs/calibration.md has the format.
Calibration read_calibration(const Document& document);
std::string calibration_text(const Calibration& calibration);

/// The constants before any fit.
const Calibration& assumed_calibration();

/// Those, with the built-in fit on top. Read on first use.
const Calibration& built_in_calibration();

/// Changes whenever the built-in constants do.
std::string built_in_calibration_id();

/// The built-in constants, with a user's file on top.
Calibration load_calibration(const std::filesystem::path& path);

/// Where the user's file, on top of the built-in constants, changes anything.
std::vector<Scope> own_scopes(const Calibration& calibration);
bool applies_to(const Calibration& calibration, const Platform& platform);

}  // namespace tierline
