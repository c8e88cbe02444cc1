#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tierline/core/integer.hpp"

namespace tierline::test::web {

struct Request {
  std::string target;
  std::map<std::string, std::string> fields;  ///< by name in lower case
};

enum class Manner : std::uint8_t {
  plain,
  streamed,  ///< no Content-Length
  cut_off,   ///< hangs up half way through the body
  silent     ///< says nothing until the client leaves
};

struct Response {
  int status = 200;
  std::map<std::string, std::string> fields;
  std::string body;
  Count zeros = 0;  ///< bytes after the body, made as they are sent
  Manner manner = Manner::plain;
};

/// The part of a file that the request's Range asks for. The file is `start`, then zeros up to `size`.
Response ranged(const Request& request, const std::string& start, Count size = 0);

Response redirect_to(const std::string& url);

/// Answers HTTP requests on a free port of 127.0.0.1, one at a time, for as long as it lives.
class Server {
 public:
  explicit Server(std::function<Response(const Request&)> answer);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  [[nodiscard]] const std::string& url() const { return m_url; }
  [[nodiscard]] std::vector<Request> requests() const;
  [[nodiscard]] std::vector<std::string> targets() const;
  [[nodiscard]] Count bytes_sent() const { return m_bytes_sent; }

 private:
  void serve(int client);

  std::function<Response(const Request&)> m_answer;
  int m_socket;
  std::string m_url;
  mutable std::mutex m_mutex;
  std::vector<Request> m_requests;
  std::atomic<Count> m_bytes_sent = 0;
  std::thread m_thread;
};

/// A port of 127.0.0.1 that is held but refuses connections, for as long as it lives.
class ClosedPort {
 public:
  ClosedPort();
  ClosedPort(const ClosedPort&) = delete;
  ClosedPort& operator=(const ClosedPort&) = delete;
  ~ClosedPort();

  [[nodiscard]] const std::string& url() const { return m_url; }

 private:
  int m_socket;
  std::string m_url;
};

}  // namespace tierline::test::web
