#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "tierline/core/integer.hpp"
#include "tierline/io/http.hpp"

namespace tierline {

/// A server, and how patient to be with it.
struct Endpoint {
  std::string url;    ///< without a final "/"; it may hold a password, so only its origin is ever shown
  std::string token;  ///< goes to the scheme, host and port of `url`, and nowhere else
  std::chrono::seconds connect_timeout{10};
  std::chrono::seconds stall_timeout{10};
  std::chrono::milliseconds first_pause{250};  ///< before a retry; each is twice the last
};

struct Download {
  HttpHead head;       ///< of the last answer, with fields that only the redirects before it had
  std::string origin;  ///< of the server that gave it
  bool from_endpoint = true;
  std::string bytes;          ///< empty unless it succeeded
  std::optional<Count> size;  ///< of the whole file, if that is known
};

/// Whether the file is there. 416 says that the range starts past its end.
inline bool succeeded(const Download& answer) {
  return answer.head.status == 200 || answer.head.status == 206 || answer.head.status == 416;
}

/// At most `length` bytes from `offset` of the file at `path`, which starts with "/". Follows redirects and
/// retries what may pass. A refusal (4xx) is returned, for the caller to explain; other failures throw
/// InputError. A server that ignores ranges is hung up on as soon as those bytes have come.
Download download(const Endpoint& endpoint, const std::string& path, Count offset, Count length);

/// `text` as part of a URL: all but letters, digits, "-._~" and those in `kept` become %XX.
std::string percent_encoded(std::string_view text, std::string_view kept = "");
std::string percent_decoded(std::string_view text);

}  // namespace tierline
