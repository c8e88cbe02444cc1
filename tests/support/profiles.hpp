#pragma once

#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/command_line.hpp"
#include "support/support.hpp"

/// Made-up output of profilers.
namespace tierline::test {

inline Json inspected(const std::string& text, const std::string& flags = "") {
  const Scratch scratch;
  write_file("profile", text);
  return ask_json("inspect profile " + flags);
}

inline std::string inspect_error(const std::string& text, const std::string& flags = "") {
  const Scratch scratch;
  write_file("profile", text);
  const Reply reply = ask("inspect profile " + flags);
  return reply.code == 2 ? reply.err : "accepted";
}

inline std::vector<std::string> kinds_found(const Json& answer) {
  std::vector<std::string> kinds;
  for (const Json& finding : answer.at("findings")) kinds.push_back(finding.at("kind"));
  return kinds;
}

inline Json finding_of(const Json& answer, const std::string& kind) {
  for (const Json& finding : answer.at("findings")) {
    if (finding.at("kind") == kind) return finding;
  }
  throw std::runtime_error("no " + kind + " among " + answer.at("findings").dump());
}

/// Times are in microseconds. The launch and the operator of a kernel are on one thread of the host.
class TraceText {
 public:
  TraceText& event(std::string_view category, std::string_view name, double start, double length,
                   const std::string& arguments = "", int thread = 1) {
    m_events.push_back(
        fmt::format(R"({{"ph":"X","cat":"{}","name":"{}","pid":0,"tid":{},"ts":{},"dur":{},"args":{{{}}}}})",
                    category, name, thread, start, length, arguments));
    return *this;
  }

  TraceText& kernel(std::string_view name, double start, double length, int stream = 7) {
    return event("kernel", name, start, length, "", stream);
  }

  /// The call is made at `called`, within `op` if that is named.
  TraceText& launched(std::string_view name, double called, double start, double length,
                      std::string_view op = "", const std::string& inputs = "") {
    const std::string link = fmt::format(R"("correlation":{})", m_events.size());
    if (!op.empty()) event("cpu_op", op, called - 1, 3, inputs);
    return event("cuda_runtime", "cudaLaunchKernel", called, 1, link)
        .event("kernel", name, start, length, link, 7);
  }

  [[nodiscard]] std::string text(const std::string& members = "") const {
    return fmt::format("{{{}\"traceEvents\": [\n{}\n]}}", members, fmt::join(m_events, ",\n"));
  }

 private:
  std::vector<std::string> m_events;
};

}  // namespace tierline::test
