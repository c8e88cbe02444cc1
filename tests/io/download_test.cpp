#include "tierline/io/download.hpp"

#include "support/environment.hpp"
#include "support/server.hpp"
#include "support/support.hpp"

namespace tierline::test::web::downloads {
namespace {

TEST(Urls, EscapesGoBothWays) {
  EXPECT_EQ(percent_encoded("refs/pr/1"), "refs%2Fpr%2F1");
  EXPECT_EQ(percent_encoded("a b/\xC3\xA9?.gguf", "/"), "a%20b/%C3%A9%3F.gguf");
  EXPECT_EQ(percent_decoded("refs%2fpr%2F1 100% %zz %4"), "refs/pr/1 100% %zz %4");
}

#ifdef TIERLINE_HAS_CURL

using namespace std::chrono_literals;

constexpr Count terabyte = 1'000'000'000'000;
const char* const digits = "0123456789";

Endpoint at(const std::string& url) { return {.url = url, .token = "hf_secret", .first_pause = 1ms}; }

Response serve_digits(const Request& request) { return ranged(request, digits); }

TEST(Downloads, FetchARangeAndLearnTheSize) {
  const Server server(serve_digits);
  const Download middle = download(at(server.url()), "/file", 3, 4);
  EXPECT_EQ(middle.bytes, "3456");
  EXPECT_EQ(middle.size, 10);
  EXPECT_EQ(server.requests().at(0).fields.at("range"), "bytes=3-6");
  EXPECT_EQ(download(at(server.url()), "/file", 8, 100).bytes, "89");
  const Download beyond = download(at(server.url()), "/file", 10, 1);
  EXPECT_TRUE(succeeded(beyond));
  EXPECT_EQ(beyond.bytes, "");
}

TEST(Downloads, HangUpOnAServerThatIgnoresRanges) {
  const Server server([](const Request&) { return Response{.body = digits, .zeros = terabyte - 10}; });
  const Download part = download(at(server.url()), "/file", 3, 4);
  EXPECT_EQ(part.bytes, "3456");
  EXPECT_EQ(part.size, terabyte);
  EXPECT_THAT(REFUSAL(download(at(server.url()), "/file", terabyte / 2, 4)), HasSubstr("ignores range"));
  EXPECT_LT(server.bytes_sent(), 64'000'000);  // what the sockets' buffers may hold
}

TEST(Downloads, RefuseOtherBytesThanThoseAskedFor) {
  const Server shifted(
      [](const Request&) { return Response{206, {{"Content-Range", "bytes 0-3/10"}}, "0123"}; });
  EXPECT_THAT(REFUSAL(download(at(shifted.url()), "/file", 3, 4)), HasSubstr("other bytes"));
  const Server packed([](const Request&) { return Response{200, {{"Content-Encoding", "gzip"}}, digits}; });
  EXPECT_THAT(REFUSAL(download(at(packed.url()), "/file", 0, 4)), HasSubstr("other bytes"));
}

TEST(Downloads, RetryWhatMayPass) {
  const Server server([count = 0](const Request& request) mutable {
    switch (++count) {
      case 1: return Response{503};
      case 2: return Response{429};
      case 3: return Response{.body = "wrong bytes", .manner = Manner::cut_off};
      default: return serve_digits(request);
    }
  });
  EXPECT_EQ(download(at(server.url()), "/file", 0, 100).bytes, digits);
  EXPECT_EQ(server.requests().size(), 4U);
}

TEST(Downloads, BackOffAndGiveUp) {
  const Server server([](const Request&) { return Response{500}; });
  Endpoint endpoint = at(server.url());
  endpoint.first_pause = 10ms;
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THAT(REFUSAL(download(endpoint, "/file", 0, 1)), HasSubstr("HTTP 500 (4 tries)"));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 10ms + 20ms + 40ms);
  EXPECT_EQ(server.requests().size(), 4U);
}

TEST(Downloads, DoNotRetryARefusalOrSitOutALongBan) {
  const Server missing([](const Request&) { return Response{.status = 404, .zeros = terabyte}; });
  const Download answer = download(at(missing.url()), "/file", 0, 1);
  EXPECT_EQ(answer.head.status, 404);
  EXPECT_EQ(answer.bytes, "");
  EXPECT_EQ(missing.requests().size(), 1U);
  const Server banning([](const Request&) { return Response{429, {{"Retry-After", "300"}}}; });
  EXPECT_THAT(REFUSAL(download(at(banning.url()), "/file", 0, 1)), HasSubstr("try again in 300 s"));
  EXPECT_EQ(banning.requests().size(), 1U);
}

TEST(Downloads, TimeOutOnASilentServer) {
  const Server server([](const Request&) { return Response{.manner = Manner::silent}; });
  Endpoint endpoint = at(server.url());
  endpoint.stall_timeout = 1s;
  EXPECT_THAT(REFUSAL(download(endpoint, "/file", 0, 1)), HasSubstr("timed out (2 tries)"));
}

TEST(Downloads, TheTokenStaysWithTheEndpoint) {
  const Server storage(serve_digits);
  const Server hub([&](const Request& request) {
    return redirect_to(request.target == "/old" ? "/new" : storage.url() + "/blob?Signature=abc");
  });
  const Download answer = download(at(hub.url()), "/old", 2, 2);
  EXPECT_EQ(answer.bytes, "23");
  EXPECT_FALSE(answer.from_endpoint);
  EXPECT_THAT(hub.targets(), ElementsAre("/old", "/new"));
  for (const Request& request : hub.requests())
    EXPECT_EQ(request.fields.at("authorization"), "Bearer hf_secret");
  EXPECT_THAT(storage.targets(), ElementsAre("/blob?Signature=abc"));
  EXPECT_FALSE(storage.requests().at(0).fields.contains("authorization"));
}

TEST(Downloads, APasswordStaysWithTheEndpointToo) {
  const Server storage(serve_digits);
  const Server hub(
      [&](const Request&) { return redirect_to(replaced(storage.url(), "http:", "") + "/blob"); });
  EXPECT_EQ(download({.url = replaced(hub.url(), "//", "//me:pw@")}, "/file", 0, 2).bytes, "01");
  EXPECT_EQ(hub.requests().at(0).fields.at("authorization"), "Basic bWU6cHc=");
  EXPECT_FALSE(storage.requests().at(0).fields.contains("authorization"));
}

TEST(Downloads, OriginsDifferBySchemeHostAndPort) {
  EXPECT_EQ(origin_of("HTTPS://me:pw@Hub.Example:443/a?b"), "https://hub.example");
  EXPECT_EQ(origin_of("http://hub.example:443"), "http://hub.example:443");
  EXPECT_EQ(origin_of("https://hub.example@other.example/"), "https://other.example");
  EXPECT_EQ(origin_of("hub.example"), std::nullopt);
}

TEST(Downloads, MessagesHoldNoSecrets) {
  const ClosedPort closed;
  const std::string secret_url = replaced(closed.url(), "//", "//me:secret@");
  const Server hub([&](const Request&) { return redirect_to(secret_url + "/blob?Signature=secret"); });
  for (const std::string& url : {secret_url, hub.url()}) {
    EXPECT_THAT(REFUSAL(download(at(url), "/file", 0, 1)),
                AllOf(HasSubstr("cannot reach " + closed.url()), Not(HasSubstr("secret"))));
  }
  EXPECT_THAT(REFUSAL(download({hub.url(), "secret\r\nX: y"}, "/file", 0, 1)),
              AllOf(HasSubstr("the token holds"), Not(HasSubstr("secret"))));
  EXPECT_EQ(hub.requests().size(), 1U);
}

TEST(Downloads, RedirectsEndAndStayOnTheWeb) {
  const Server looping([](const Request&) { return redirect_to("/again"); });
  EXPECT_THAT(REFUSAL(download(at(looping.url()), "/file", 0, 1)), HasSubstr("more than 10 times"));
  const Scratch scratch;
  write_file("local", digits);
  const std::string local = "file://" + std::filesystem::absolute("local").string();
  const Server straying([&](const Request&) { return redirect_to(local); });
  EXPECT_THAT(REFUSAL(download(at(straying.url()), "/file", 0, 1)), HasSubstr("not HTTP or HTTPS"));
}

TEST(Downloads, GoThroughTheProxyOfTheEnvironment) {
  const Server proxy(serve_digits);
  const ClosedPort closed;
  Variables variables;
  variables.set("http_proxy", proxy.url());
  EXPECT_EQ(download(at(closed.url()), "/file", 0, 2).bytes, "01");
  EXPECT_THAT(proxy.targets(), ElementsAre(closed.url() + "/file"));
}

#else

TEST(Downloads, SayThatThisBuildHasNone) {
  const ClosedPort closed;
  EXPECT_THAT(REFUSAL(download({closed.url()}, "/file", 0, 1)), HasSubstr("without libcurl"));
}

#endif

}  // namespace
}  // namespace tierline::test::web::downloads
