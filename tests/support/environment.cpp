#include "support/environment.hpp"

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include <gtest/gtest.h>

#include "tierline/io/environment.hpp"

namespace tierline::test {
namespace {

void put_variable(const std::string& name, const std::optional<std::string>& value) {
  static_cast<void>(value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str()));
}

/// Keeps every test from the real Hub, and from the cache, the token and the last probe of whoever runs it.
class AwayFromTheHub : public testing::Environment {
 public:
  void SetUp() override {
    m_home = (std::filesystem::temp_directory_path() / "tierline-home-XXXXXX").string();
    if (mkdtemp(m_home.data()) == nullptr) throw std::runtime_error("cannot make " + m_home);
    for (const char* name :
         {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN",
          "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "TRANSFORMERS_OFFLINE",
          "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT", "http_proxy", "https_proxy", "HTTPS_PROXY",
          "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"}) {
      put_variable(name, std::nullopt);
    }
    put_variable("HF_HOME", m_home);
    put_variable("XDG_DATA_HOME", m_home);
    put_variable("HF_HUB_OFFLINE", "1");
    put_variable("HF_ENDPOINT", "http://127.0.0.1:0");  // nothing can listen on port 0
  }

  void TearDown() override { std::filesystem::remove_all(m_home); }

 private:
  std::string m_home;
};

[[maybe_unused]] const auto* const away_from_the_hub = testing::AddGlobalTestEnvironment(new AwayFromTheHub);

}  // namespace

Variables::~Variables() {
  for (const auto& [name, value] : m_before) put_variable(name, value);
}

void Variables::set(const std::string& name, const std::optional<std::string>& value) {
  m_before.emplace(name, environment({name.c_str()}));
  put_variable(name, value);
}

}  // namespace tierline::test
