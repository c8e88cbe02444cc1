// The only file that includes cpp-httplib.
#include <iostream>

#include <fmt/core.h>
#include <httplib.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/explorer.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/text.hpp"

namespace tierline::cli {
namespace {

constexpr const char* loopback = "127.0.0.1";
constexpr int usual_port = 8750;

/// A site that points its own name at this address still sends that name. Any port will do, since a tunnel
/// changes it.
bool names_loopback(const httplib::Request& request) {
  const std::string host = lower_case(request.get_header_value("Host"));
  const std::size_t colon = std::min(host.find(':'), host.size());
  const bool has_sound_port = colon == host.size() || std::ranges::all_of(host.substr(colon + 1), is_digit);
  return request.get_header_value_count("Host") == 1 && has_sound_port &&
         (host.substr(0, colon) == loopback || host.substr(0, colon) == "localhost");
}

void add_routes(httplib::Server& server, Explorer& explorer) {
  server.set_default_headers(
      {{"X-Content-Type-Options", "nosniff"}, {"X-Frame-Options", "DENY"}, {"Cache-Control", "no-store"}});
  server.set_pre_routing_handler([](const httplib::Request& request, httplib::Response& response) {
    if (names_loopback(request) && request.method == "GET")
      return httplib::Server::HandlerResponse::Unhandled;
    response.status = names_loopback(request) ? 405 : 403;
    response.set_content("tierline ui answers only GET, and only as 127.0.0.1 or localhost.\n", "text/plain");
    return httplib::Server::HandlerResponse::Handled;
  });
  for (const auto& [path, make] :
       {std::pair("/", &Explorer::page), std::pair("/answer", &Explorer::answer)}) {
    server.Get(path, [&explorer, make = make](const httplib::Request& request, httplib::Response& response) {
      response.set_content((explorer.*make)({request.params.begin(), request.params.end()}),
                           "text/html; charset=utf-8");
    });
  }
}

Outcome run_ui(const Arguments& arguments) {
  const auto asked = arguments.count("--port", 65535, 0);
  Explorer explorer(arguments.all("--model"), arguments.all("--device"), arguments.text("--calibration"));
  httplib::Server server;
  server.set_payload_max_length(0);
  // By default it would share a port with another server.
  server.set_socket_options([](auto socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  add_routes(server, explorer);
  auto port = static_cast<int>(asked.value_or(usual_port));
  if (port == 0 || !server.bind_to_port(loopback, port))
    port = asked > 0 ? -1 : server.bind_to_any_port(loopback);
  refuse_if(port < 0, fmt::format("cannot listen on port {}", asked.value_or(0)),
            "choose another with --port, or 0 for any that is free");
  std::cout << fmt::format("Open http://{}:{}/ and stop with Ctrl-C.\n", loopback, port) << std::flush;
  server.listen_after_bind();
  return {""};
}

}  // namespace

Command ui_command() {
  return {.name = "ui",
          .summary = "A page on this machine, to change a deployment and watch its limit move",
          .parameters = {{"--model", "MODEL", "One to offer beside the presets; repeat it for each",
                          Parameter::Arity::any_number},
                         {"--device", "DEVICE", "The same for a device file, or local",
                          Parameter::Arity::any_number},
                         calibration_flag(),
                         {"--port", "N", "Of 127.0.0.1; 0 takes any (default: 8750, or else any)"}},
          .examples = {"ui", "ui --model ./checkpoint --device local"},
          .run = run_ui};
}

}  // namespace tierline::cli
