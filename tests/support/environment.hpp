#pragma once

#include <map>
#include <optional>
#include <string>

namespace tierline::test {

// Every test starts offline, with an empty Hugging Face home, no token, no proxy and a loopback endpoint.

/// Changes environment variables for as long as it lives.
class Variables {
 public:
  Variables() = default;
  Variables(const Variables&) = delete;
  Variables& operator=(const Variables&) = delete;
  ~Variables();

  /// No value unsets it.
  void set(const std::string& name, const std::optional<std::string>& value);

 private:
  std::map<std::string, std::optional<std::string>> m_before;
};

}  // namespace tierline::test
