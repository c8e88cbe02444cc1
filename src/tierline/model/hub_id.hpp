#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tierline {

/// A model on the Hugging Face Hub. Its parts are safe to use in a path.
struct HubId {
  std::string repository;  ///< ORG/NAME
  std::string revision = "main";
  std::string variant;  ///< which of several GGUF files, such as Q4_K_M
  std::string file;     ///< ... or that file's path

  friend bool operator==(const HubId&, const HubId&) = default;
};

/// Whether `reference` is written as a URL, with or without a scheme, and so cannot be a mistyped path.
bool is_web_address(std::string_view reference);

/// Reads ORG/NAME[@REVISION][:VARIANT], ORG/NAME[@REVISION]/FILE.gguf, or the URL of a model's page or of a
/// file on it. Nothing if `reference` has another shape; a URL of anything else throws InputError.
std::optional<HubId> parse_hub_id(std::string_view reference);

/// ORG/NAME, with @REVISION unless that is main.
std::string hub_name(const HubId& id);

}  // namespace tierline
