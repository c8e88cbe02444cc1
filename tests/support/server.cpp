#include "support/server.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tierline/core/text.hpp"

namespace tierline::test::web {
namespace {

/// Returns the URL of the port that it was given.
std::string bind_to_loopback(int socket) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket, generic, size) != 0 || getsockname(socket, generic, &size) != 0) {
    throw std::runtime_error("cannot get a port on 127.0.0.1");
  }
  return fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
}

/// Empty once the client has left.
std::string receive_some(int client) {
  std::array<char, 4096> buffer{};
  return {buffer.data(),
          static_cast<std::size_t>(std::max<Count>(recv(client, buffer.data(), buffer.size(), 0), 0))};
}

Request parse_request(std::string_view text) {
  Request request{.target = std::string(split(text, ' ').at(1))};
  for (const std::string_view line : split(text.substr(text.find('\n')), '\n')) {
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    request.fields[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }
  return request;
}

}  // namespace

Response ranged(const Request& request, const std::string& start, Count size) {
  size = std::max<Count>(size, std::ssize(start));
  const std::string& range = request.fields.at("range");
  const Count first = std::stoll(range.substr(range.find('=') + 1));
  const Count last = std::min<Count>(std::stoll(range.substr(range.find('-') + 1)), size - 1);
  if (first >= size) return {416, {{"Content-Range", fmt::format("bytes */{}", size)}}};
  const std::string body = start.substr(std::min<Count>(first, std::ssize(start)), last - first + 1);
  return {206,
          {{"Content-Range", fmt::format("bytes {}-{}/{}", first, last, size)}},
          body,
          last - first + 1 - std::ssize(body)};
}

Response redirect_to(const std::string& url) { return {302, {{"Location", url}}, "Found"}; }

Server::Server(std::function<Response(const Request&)> answer)
    : m_answer(std::move(answer)),
      m_socket(socket(AF_INET, SOCK_STREAM, 0)),
      m_url(bind_to_loopback(m_socket)) {
  listen(m_socket, 8);
  m_thread = std::thread([this] {
    for (int client = 0; (client = accept(m_socket, nullptr, nullptr)) >= 0; close(client)) serve(client);
  });
}

Server::~Server() {
  shutdown(m_socket, SHUT_RDWR);  // which ends the wait in accept
  m_thread.join();
  close(m_socket);
}

std::vector<Request> Server::requests() const {
  const std::scoped_lock lock(m_mutex);
  return m_requests;
}

std::vector<std::string> Server::targets() const {
  std::vector<std::string> result;
  for (const Request& request : requests()) result.push_back(request.target);
  return result;
}

void Server::serve(int client) {
  std::string text;
  while (!text.ends_with("\r\n\r\n")) {
    const std::string more = receive_some(client);
    if (more.empty()) return;
    text += more;
  }
  const Request request = parse_request(text);
  {
    const std::scoped_lock lock(m_mutex);
    m_requests.push_back(request);
  }
  Response response = m_answer(request);
  if (response.manner == Manner::silent) {
    receive_some(client);
    return;
  }
  if (response.manner != Manner::streamed) {
    response.fields["Content-Length"] = std::to_string(std::ssize(response.body) + response.zeros);
  }
  if (response.manner == Manner::cut_off) response.body.resize(response.body.size() / 2);

  const auto put = [&](std::string_view bytes) {
    const Count sent = send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    m_bytes_sent += std::max<Count>(sent, 0);
    return sent == std::ssize(bytes);
  };
  std::string head = fmt::format("HTTP/1.1 {} Test\r\nConnection: close\r\n", response.status);
  for (const auto& [name, value] : response.fields) head += fmt::format("{}: {}\r\n", name, value);
  put(head + "\r\n" + response.body);
  const std::string block(65536, '\0');
  Count left = response.zeros;
  while (left > 0 && put(std::string_view(block).substr(0, left))) left -= std::ssize(block);
}

ClosedPort::ClosedPort() : m_socket(socket(AF_INET, SOCK_STREAM, 0)), m_url(bind_to_loopback(m_socket)) {}

ClosedPort::~ClosedPort() { close(m_socket); }

}  // namespace tierline::test::web
