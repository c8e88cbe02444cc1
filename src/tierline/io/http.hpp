#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tierline {

// One HTTP exchange, through libcurl. The library brings some 30 others with it, so it is loaded on first
// use. Both functions throw InputError if it is absent.

struct HttpHead {
  int status = 0;
  std::map<std::string, std::string> fields;  ///< by name in lower case
};

/// Empty if there is no such field.
inline std::string header_field(const HttpHead& head, const std::string& name) {
  const auto found = head.fields.find(name);
  return found == head.fields.end() ? "" : found->second;
}

struct HttpRequest {
  std::string url;
  std::vector<std::string> fields;  ///< "Name: value"
  std::chrono::seconds connect_timeout{};
  std::chrono::seconds stall_timeout{};
  /// Is handed the body piece by piece, and returns false to hang up.
  std::function<bool(const HttpHead& head, std::string_view piece)> receive;
};

enum class HttpFault : std::uint8_t { none, unreachable, untrusted, timed_out, dropped };

struct HttpOutcome {
  HttpHead head;
  std::string redirect;  ///< the whole URL that a redirect points to
  HttpFault fault = HttpFault::none;
  std::string reason;  ///< for the fault; it quotes nothing from the request or the answer
};

/// Follows no redirect and tries once. Proxies and certificate bundles come from the environment.
HttpOutcome http_get(const HttpRequest& request);

/// "scheme://host[:port]", which is safe to show. Nothing unless `url` is an HTTP or HTTPS URL.
std::optional<std::string> origin_of(const std::string& url);

}  // namespace tierline
