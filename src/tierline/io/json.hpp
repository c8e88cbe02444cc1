#pragma once

#include <nlohmann/json.hpp>

#include "tierline/io/document.hpp"

namespace tierline {

using Json = nlohmann::json;

/// Parses a JSON object. Accepts what real configs hold beyond the standard: Infinity, NaN, comments and
/// trailing commas. Refuses a key that is given two different values, since either could be the one meant.
Json parse_json_object(const Document& document);

/// A short rendering of `value`, for showing a user what was found.
std::string describe(const Json& value);

}  // namespace tierline
