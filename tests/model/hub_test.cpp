#include "tierline/model/hub.hpp"

#include "support/environment.hpp"
#include "support/server.hpp"
#include "support/support.hpp"
#include "tierline/io/json.hpp"
#include "tierline/model/hub_cache.hpp"
#include "tierline/model/hub_settings.hpp"
#include "tierline/model/load.hpp"

namespace tierline::test::web::hub {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::IsEmpty;

std::string config_of_width(int hidden) {
  return Json{{"model_type", "llama"},  {"hidden_size", hidden},    {"intermediate_size", 128},
              {"num_hidden_layers", 2}, {"num_attention_heads", 4}, {"vocab_size", 100}}
      .dump();
}

Response coded(int status, const std::string& code) { return {status, {{"X-Error-Code", code}}}; }

/// Answers as the Hub does for a repository of these files, under any name and revision.
auto repository(const std::map<std::string, std::string>& files) {
  return [files](const Request& request) {
    Json listed = Json::array();
    for (const auto& [name, bytes] : files) {
      if (request.target.ends_with("/" + name)) return ranged(request, bytes);
      listed.push_back({{"rfilename", name}});
    }
    if (!request.target.starts_with("/api/models/")) return coded(404, "EntryNotFound");
    return Response{.body = Json{{"siblings", listed}}.dump()};
  };
}

class Hub : public testing::Test {
 protected:
  Hub() { set("HF_HOME", fs::absolute("home").string()); }

  void set(const std::string& name, const std::optional<std::string>& value) { m_variables.set(name, value); }

  void go_online(const std::string& url) {
    set("HF_ENDPOINT", url);
    set("HF_HUB_OFFLINE", "0");
  }

  /// Lays a file out as huggingface_hub does: a blob, linked from the snapshot of main.
  void cache(const std::string& file, const std::string& bytes) {
    const fs::path blob = cached("blobs") / std::to_string(++m_blobs);
    const fs::path entry = cached("snapshots/c0ffee") / file;
    write_file(blob, bytes);
    write_file(cached("refs/main"), "c0ffee");
    fs::create_directories(entry.parent_path());
    fs::create_symlink(blob.lexically_relative(entry.parent_path()), entry);
  }

  static fs::path cached(const std::string& path) { return "home/hub/models--org--Tiny/" + path; }

 private:
  Scratch m_scratch;
  Variables m_variables;
  int m_blobs = 0;
};

TEST_F(Hub, TheCacheIsWhereTheVariablesSay) {
  set("HOME", "/me");
  set("HF_HOME", std::nullopt);
  EXPECT_EQ(hub_cache_folder(), "/me/.cache/huggingface/hub");
  set("XDG_CACHE_HOME", "/caches");
  EXPECT_EQ(hub_cache_folder(), "/caches/huggingface/hub");
  set("HF_HOME", "~/hf");
  EXPECT_EQ(hub_cache_folder(), "/me/hf/hub");
  set("HF_HUB_CACHE", "/big");
  EXPECT_EQ(hub_cache_folder(), "/big");
}

TEST_F(Hub, ACachedConfigAnswersWithoutTheNetwork) {
  const Server server(repository({{"config.json", config_of_width(128)}}));
  go_online(server.url());
  cache("config.json", config_of_width(64));
  for (const char* reference : {"org/Tiny", "org/Tiny@c0ffee", "https://huggingface.co/org/Tiny"}) {
    const Model model = load_model(reference);
    EXPECT_EQ(model.hidden, 64);
    EXPECT_EQ(model.name, "Tiny");
  }
  EXPECT_THAT(server.targets(), IsEmpty());
}

TEST_F(Hub, OfflineNothingIsAsked) {
  const Server server(repository({{"config.json", config_of_width(128)}}));
  set("HF_ENDPOINT", server.url());
  cache("config.json", config_of_width(64));
  const auto refused = AllOf(HasSubstr("not in the Hugging Face cache"), HasSubstr("unset HF_HUB_OFFLINE"));
  EXPECT_THAT(REFUSAL(load_model("org/Other")), refused);
  EXPECT_THAT(REFUSAL(load_model("org/Tiny@v2")), refused);
  fs::remove_all(cached("blobs"));
  EXPECT_THAT(REFUSAL(load_model("org/Tiny")), refused);
  EXPECT_THAT(server.targets(), IsEmpty());
}

TEST_F(Hub, TheCacheMaySayWhatItLacks) {
  cache("config.json", config_of_width(64));
  const Snapshot snapshot = find_snapshot({"org/Tiny"}).value();
  EXPECT_EQ(commit_has(snapshot, "config.json"), true);
  EXPECT_EQ(commit_has(snapshot, "a.json"), std::nullopt);
  write_file(cached(".no_exist/c0ffee/a.json"), "");
  EXPECT_EQ(commit_has(snapshot, "a.json"), false);
  write_file(cached("trees/c0ffee.json"), R"({"files": {"b.json": {}}})");
  EXPECT_EQ(commit_has(snapshot, "b.json"), true);
  EXPECT_EQ(commit_has(snapshot, "c.json"), false);
}

TEST_F(Hub, ASidecarThatIsNotCachedIsNeverPassedOverInSilence) {
  cache("config.json", config_of_width(64));
  EXPECT_THAT(load_model("org/Tiny").warnings, Contains(HasSubstr("hf_quant_config.json")));
  write_file(cached("trees/c0ffee.json"), R"({"files": {"config.json": {}}})");
  EXPECT_THAT(load_model("org/Tiny").warnings, Not(Contains(HasSubstr("cache"))));
  write_file(cached("trees/c0ffee.json"), R"({"files": {"hf_quant_config.json": {}}})");
  EXPECT_THAT(REFUSAL(load_model("org/Tiny")),
              AllOf(HasSubstr("hf_quant_config.json"), HasSubstr("offline")));
}

// The GGUF files here are cut off: the name in the refusal shows which one was read.
TEST_F(Hub, OfflineTheChoiceIsAmongCachedVariants) {
  cache("big/t-Q8_0.gguf", "GGUF");
  cache("t-Q4_0.gguf", "GGUF");
  EXPECT_THAT(REFUSAL(load_model("org/Tiny")), HasSubstr("cache has 2 GGUF variants; choose Q8_0 or Q4_0"));
  for (const char* reference : {"org/Tiny:q8_0", "org/Tiny/big/t-Q8_0.gguf"}) {
    EXPECT_THAT(REFUSAL(load_model(reference)), HasSubstr("c0ffee/big/t-Q8_0.gguf"));
  }
}

#ifdef TIERLINE_HAS_CURL

TEST_F(Hub, AConfigIsDownloadedAndNothingIsSaved) {
  const Server server(repository({{"config.json", config_of_width(128)}}));
  go_online(server.url() + "/mirror/");
  const Model model = load_model("org/Tiny@refs/pr/7");
  EXPECT_EQ(model.hidden, 128);
  EXPECT_EQ(model.name, "Tiny");
  EXPECT_EQ(server.targets().at(0), "/mirror/org/Tiny/resolve/refs%2Fpr%2F7/config.json");
  EXPECT_FALSE(server.requests().at(0).fields.contains("authorization"));
  EXPECT_TRUE(fs::is_empty("."));
}

TEST_F(Hub, TheTokenAndTimeOutsComeFromTheEnvironment) {
  write_file("home/token", "hf_file\n");
  EXPECT_EQ(hub_endpoint().token, "hf_file");
  set("HF_TOKEN", "hf_variable\n");
  EXPECT_EQ(hub_endpoint().token, "hf_variable");
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True");
  EXPECT_EQ(hub_endpoint().token, "");
  set("HF_HUB_ETAG_TIMEOUT", "3");
  set("HF_HUB_DOWNLOAD_TIMEOUT", "60");
  EXPECT_EQ(hub_endpoint().connect_timeout.count(), 3);
  EXPECT_EQ(hub_endpoint().stall_timeout.count(), 60);
  set("HF_HUB_DOWNLOAD_TIMEOUT", "1500000000");
  EXPECT_EQ(hub_endpoint().stall_timeout.count(), 86'400);
  set("HF_HUB_DOWNLOAD_TIMEOUT", "soon");
  EXPECT_THAT(REFUSAL(hub_endpoint()), HasSubstr("HF_HUB_DOWNLOAD_TIMEOUT"));
  set("HF_ENDPOINT", "me:secret@127.0.0.1");
  EXPECT_THAT(REFUSAL(hub_endpoint()), AllOf(HasSubstr("HF_ENDPOINT"), Not(HasSubstr("secret"))));
}

TEST_F(Hub, EachRefusalSaysWhatToDo) {
  struct Case {
    Response response;
    std::string token, cause, remedy;
  };
  const Response bad_token{401, {{"X-Error-Message", "Invalid credentials: hf_secret"}}, "hf_secret"};
  for (const Case& given : std::vector<Case>{
           {coded(401, "GatedRepo"), "", "gated, and no token", "https://huggingface.co/org/Tiny"},
           {coded(403, "GatedRepo"), "hf_secret", "gated, and your token", "ask for access"},
           {{401}, "", "no such model or keeps it private", "set HF_TOKEN"},
           {coded(404, "RepoNotFound"), "hf_secret", "no such model or keeps it private", "your token"},
           {{404}, "", "no such model", "check the spelling"},
           {coded(404, "RevisionNotFound"), "", "no revision \"v2\"", "a branch, a tag or a commit"},
           {bad_token, "hf_secret", "rejects your token", "HF_TOKEN"},
           {{403}, "", "HTTP 403", "gated or private"},
           {{.body = "<html>Sign in"}, "", "config.json", "not valid JSON"}}) {
    const Server server([&](const Request&) { return given.response; });
    go_online(server.url());
    set("HF_TOKEN", given.token);
    EXPECT_THAT(REFUSAL(load_model("org/Tiny@v2")), AllOf(HasSubstr("org/Tiny@v2"), HasSubstr(given.cause),
                                                          HasSubstr(given.remedy), Not(HasSubstr("secret"))));
  }
  const ClosedPort closed;
  go_online(closed.url());
  EXPECT_THAT(REFUSAL(load_model("org/Tiny")),
              AllOf(HasSubstr("no local path"), HasSubstr("cannot reach " + closed.url())));
}

TEST_F(Hub, AGgufRepositoryNeedsAChoice) {
  const Server server(repository({{"config.json", R"({"model_type": "llama"})"},
                                  {"mmproj-F16.gguf", "GGUF"},
                                  {"t-Q4_K_M.gguf", "GGUF"},
                                  {"t-Q8_0.gguf", "GGUF"}}));
  go_online(server.url());
  EXPECT_THAT(REFUSAL(load_model("org/Tiny-GGUF")),
              HasSubstr("2 GGUF variants; choose Q4_K_M or Q8_0, as in org/Tiny-GGUF:Q4_K_M"));
  EXPECT_THAT(REFUSAL(load_model("org/Tiny-GGUF:Q5_0")),
              HasSubstr("no GGUF variant \"Q5_0\"; choose Q4_K_M or"));
  EXPECT_THAT(REFUSAL(load_model("org/Tiny@v2:q8_0")), HasSubstr("org/Tiny@v2/t-Q8_0.gguf"));
  EXPECT_THAT(server.targets(), Contains("/api/models/org/Tiny/revision/v2"));
}

TEST_F(Hub, OnlineTheCacheMakesNoChoiceAndGivesOnlyWholeSets) {
  const Server server(repository({{"t-Q4_0.gguf", "GGUF"},
                                  {"t-Q8_0-00001-of-00002.gguf", "GGUF"},
                                  {"t-Q8_0-00002-of-00002.gguf", "GGUF"}}));
  go_online(server.url());
  cache("t-Q4_0.gguf", "GGUF");
  cache("t-Q8_0-00001-of-00002.gguf", "GGUF");
  EXPECT_THAT(REFUSAL(load_model("org/Tiny:Q4_0")), HasSubstr("c0ffee/t-Q4_0.gguf"));
  EXPECT_THAT(server.targets(), IsEmpty());
  EXPECT_THAT(REFUSAL(load_model("org/Tiny:Q8_0")), HasSubstr("org/Tiny/t-Q8_0-00001-of-00002.gguf"));
  EXPECT_THAT(REFUSAL(load_model("org/Tiny")), HasSubstr("repository has 2 GGUF variants"));
}

TEST_F(Hub, ARepositoryOfNeitherKindIsRefused) {
  const Server server(repository({{"adapter_config.json", "{}"}}));
  go_online(server.url());
  EXPECT_THAT(REFUSAL(load_model("org/Tiny")), HasSubstr("neither a config.json nor a GGUF file"));
  EXPECT_THAT(REFUSAL(load_model("org/Tiny:Q8_0")), HasSubstr("no GGUF files"));
}

TEST_F(Hub, AHeaderIsReadInAFewRangesOfAHugeFile) {
  constexpr Count size = 400'000'000'000;
  Random random(1);
  std::string header(3'000'000, '\0');
  for (char& byte : header) byte = static_cast<char>(random.between(0, 255));
  for (const bool honours_ranges : {true, false}) {
    const Server server([&](const Request& request) {
      return honours_ranges ? ranged(request, header, size)
                            : Response{.body = header, .zeros = size - std::ssize(header)};
    });
    go_online(server.url());
    const ByteSource file = hub_folder({"org/Tiny"}).open("t.gguf").value();
    EXPECT_EQ(file.size, size);
    std::string seen;
    while (seen.size() < header.size()) seen += file.read(std::ssize(seen), 1000);
    EXPECT_TRUE(seen == header);
    EXPECT_EQ(server.requests().size(), 3U);  // 256 KiB, 1 MiB and 2 MiB
    EXPECT_EQ(file.read(5, 7), header.substr(5, 7));
    EXPECT_EQ(file.read(size, 1), "");
    if (honours_ranges) {
      EXPECT_EQ(file.read(size - 3, 10), std::string(3, '\0'));
    }
    EXPECT_LT(server.bytes_sent(), honours_ranges ? 8'000'000 : 128'000'000);
  }
}

TEST_F(Hub, AStreamedFileHasASizeOnlyIfItEnds) {
  const Server server([](const Request& request) {
    const Count zeros = request.target.ends_with("small") ? 300'000 : 400'000'000'000;
    return Response{.zeros = zeros, .manner = Manner::streamed};
  });
  go_online(server.url());
  EXPECT_EQ(hub_folder({"org/Tiny"}).open("small")->size, 300'000);
  EXPECT_THAT(REFUSAL(hub_folder({"org/Tiny"}).open("huge")), HasSubstr("does not say how large"));
}

TEST_F(Hub, AnOversizedConfigIsNotFetched) {
  const Server server([](const Request& request) { return ranged(request, "{", 1'000'000'000); });
  go_online(server.url());
  EXPECT_THAT(REFUSAL(load_model("org/Tiny")), HasSubstr("over the limit of 16 MiB"));
  EXPECT_EQ(server.requests().size(), 1U);
}

TEST_F(Hub, FilesOfTwoCommitsAreNotMixed) {
  const Server storage([](const Request& request) {
    return request.target.ends_with("lost") ? Response{404} : ranged(request, "", 1'000'000);
  });
  std::atomic<int> commit = 1;
  const Server server([&](const Request& request) {
    Response response = redirect_to(storage.url() + request.target);
    response.fields["X-Repo-Commit"] = std::to_string(commit);
    return response;
  });
  go_online(server.url());
  const Folder folder = hub_folder({"org/Tiny"});
  EXPECT_THAT(REFUSAL(folder.open("lost")), HasSubstr(storage.url() + " refuses the request: HTTP 404"));
  const ByteSource file = folder.open("t.gguf").value();
  commit = 2;
  EXPECT_THAT(REFUSAL(file.read(900'000, 1)), HasSubstr("changed on the server"));
}

#endif

}  // namespace
}  // namespace tierline::test::web::hub
