#include "tierline/io/download.hpp"

#include <algorithm>
#include <thread>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

constexpr int most_attempts = 4;
constexpr int most_time_outs = 2;  // each has already cost the user a long wait
constexpr int most_redirects = 10;
constexpr std::chrono::seconds longest_pause{10};

std::optional<Count> unsigned_number(std::string_view text, int base = 10) {
  return text.starts_with('-') ? std::nullopt : whole_text_as<Count>(text, base);
}

/// The two numbers that matter in "bytes FIRST-LAST/SIZE". Either may be "*".
struct ContentRange {
  std::optional<Count> first;
  std::optional<Count> size;
};

ContentRange content_range(const HttpHead& head) {
  const std::string field = lower_case(header_field(head, "content-range"));
  if (!field.starts_with("bytes ")) return {};
  const auto halves = split(trimmed(std::string_view(field).substr(6)), '/');
  return {unsigned_number(split(halves.front(), '-').front()), unsigned_number(halves.back())};
}

/// Keeps the wanted part of a body, whether the server sends that part or the whole file.
struct RangeSink {
  Count offset = 0;
  Count length = 0;
  Count received = 0;
  bool hung_up = false;
  std::string bytes;
};

bool receive_range(RangeSink& sink, const HttpHead& head, std::string_view piece) {
  const Count before = sink.received;
  sink.received += std::ssize(piece);
  // Reading a short refusal to its end keeps the connection for the next request.
  if (head.status != 200 && head.status != 206) return sink.received <= limits::file_bytes;

  const Count unwanted = head.status == 200 ? sink.offset : 0;
  if (unwanted > limits::header_bytes) {
    throw InputError(fmt::format("the server ignores range requests, and what is needed lies over {} MiB in",
                                 limits::header_bytes >> 20U),
                     "download the file, and give its path");
  }
  piece.remove_prefix(std::clamp<Count>(unwanted - before, 0, std::ssize(piece)));
  const Count room = sink.length - std::ssize(sink.bytes);
  sink.bytes += piece.substr(0, room);
  sink.hung_up = std::ssize(piece) > room;
  return !sink.hung_up;
}

std::optional<Count> whole_size(const HttpHead& head, const RangeSink& sink) {
  if (head.status == 416 && sink.offset == 0) return 0;
  if (head.status != 200) return content_range(head).size;
  return sink.hung_up ? unsigned_number(header_field(head, "content-length")) : sink.received;
}

InputError transfer_error(const std::string& origin, const HttpOutcome& outcome, int attempts) {
  const std::string tries = attempts > 1 ? fmt::format(" ({} tries)", attempts) : "";
  const char* const check_route = "check the network, the server's address and any proxy (https_proxy)";
  switch (outcome.fault) {
    case HttpFault::unreachable:
      return {fmt::format("cannot reach {}: {}", origin, outcome.reason), check_route};
    case HttpFault::timed_out: return {fmt::format("{} timed out{}", origin, tries), check_route};
    case HttpFault::dropped:
      return {fmt::format("the connection to {} broke{}: {}", origin, tries, outcome.reason), check_route};
    case HttpFault::untrusted:
      return {fmt::format("cannot verify the certificate of {}: {}", origin, outcome.reason),
              "set SSL_CERT_FILE to a bundle that holds its authority"};
    case HttpFault::none: break;
  }
  const auto wait = unsigned_number(header_field(outcome.head, "retry-after"));
  return {fmt::format("{} {}: HTTP {}{}", origin,
                      outcome.head.status == 429 ? "is limiting requests" : "is failing", outcome.head.status,
                      tries),
          wait.value_or(0) > 0 ? fmt::format("try again in {} s", wait.value_or(0)) : "try again later"};
}

/// Asks for one URL until the answer is one that waiting would not change.
HttpOutcome get_patiently(const Endpoint& endpoint, const std::string& url, const std::string& origin,
                          RangeSink& sink) {
  HttpRequest request{
      .url = url,
      .fields = {fmt::format("Range: bytes={}-{}", sink.offset, sink.offset + sink.length - 1),
                 "Accept-Encoding: identity"},
      .connect_timeout = endpoint.connect_timeout,
      .stall_timeout = endpoint.stall_timeout,
      .receive = [&](const HttpHead& head, std::string_view piece) {
        return receive_range(sink, head, piece);
      }};
  if (!endpoint.token.empty() && origin == origin_of(endpoint.url)) {
    request.fields.push_back("Authorization: Bearer " + endpoint.token);
  }
  int time_outs = 0;
  for (int attempt = 1;; ++attempt) {
    sink = {.offset = sink.offset, .length = sink.length};
    HttpOutcome outcome = http_get(request);
    const int status = outcome.head.status;
    if (outcome.fault == HttpFault::none && status != 408 && status != 429 && status < 500) return outcome;

    if (outcome.fault == HttpFault::timed_out) ++time_outs;
    const std::chrono::seconds asked{unsigned_number(header_field(outcome.head, "retry-after")).value_or(0)};
    const bool is_lasting = outcome.fault == HttpFault::unreachable || outcome.fault == HttpFault::untrusted;
    if (is_lasting || attempt == most_attempts || time_outs == most_time_outs || asked > longest_pause) {
      throw transfer_error(origin, outcome, attempt);
    }
    std::this_thread::sleep_for(
        std::max<std::chrono::milliseconds>(asked, endpoint.first_pause * (1 << (attempt - 1))));
  }
}

/// Bytes from the wrong place, or packed, would be read as a damaged file or worse as a sound one.
void require_as_asked(const HttpHead& head, Count offset, const std::string& origin) {
  const std::string packing = lower_case(header_field(head, "content-encoding"));
  const bool is_packed = head.status < 300 && !packing.empty() && packing != "identity";
  if (is_packed || (head.status == 206 && content_range(head).first != offset)) {
    throw InputError(fmt::format("{} sent other bytes than those asked for", origin),
                     "download the file, and give its path");
  }
}

}  // namespace

Download download(const Endpoint& endpoint, const std::string& path, Count offset, Count length) {
  const auto home = origin_of(endpoint.url);
  if (!home) throw InputError("the server's address is not a URL", "start it with https:// or http://");
  // A line break would end the header, and start another.
  if (!std::ranges::all_of(endpoint.token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    throw InputError("the token holds a space or a character outside ASCII", "copy it again");
  }

  Download result{.origin = *home};
  std::string url = endpoint.url + path;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    RangeSink sink{.offset = offset, .length = length};
    HttpOutcome outcome = get_patiently(endpoint, url, result.origin, sink);
    if (outcome.redirect.empty()) {
      require_as_asked(outcome.head, offset, result.origin);
      result.size = whole_size(outcome.head, sink);
      result.bytes = std::move(sink.bytes);
    }
    outcome.head.fields.merge(result.head.fields);
    result.head = std::move(outcome.head);
    if (outcome.redirect.empty()) return result;

    url = outcome.redirect;
    const auto next = origin_of(url);
    if (!next) {
      throw InputError(fmt::format("{} redirects to an address that is not HTTP or HTTPS", result.origin),
                       "check the server's address");
    }
    result.origin = printable(*next);
    result.from_endpoint = next == home;
  }
  throw InputError(fmt::format("{} redirects more than {} times", *home, most_redirects),
                   "check the server's address and any proxy");
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string result;
  for (const char letter : text) {
    const bool is_plain = is_digit(letter) || (letter >= 'a' && letter <= 'z') ||
                          (letter >= 'A' && letter <= 'Z') ||
                          std::string_view("-._~").find(letter) != std::string_view::npos ||
                          kept.find(letter) != std::string_view::npos;
    result += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return result;
}

std::string percent_decoded(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const bool is_escape = text.size() >= 3 && text.front() == '%';
    const auto code = is_escape ? unsigned_number(text.substr(1, 2), 16) : std::nullopt;
    result += code ? static_cast<char>(*code) : text.front();
    text.remove_prefix(code ? 3 : 1);
  }
  return result;
}

}  // namespace tierline
