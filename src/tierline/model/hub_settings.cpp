#include "tierline/model/hub_settings.hpp"

#include <algorithm>

#include "tierline/core/error.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/document.hpp"
#include "tierline/io/environment.hpp"
#include "tierline/io/file.hpp"

namespace tierline {
namespace {

namespace fs = std::filesystem;

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = lower_case(environment(names).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// No shell expands the "~" in a value from a Dockerfile or an .env file.
std::optional<fs::path> path_setting(std::initializer_list<const char*> names) {
  const auto value = environment(names);
  const auto home = environment({"HOME"});
  if (value && home && (*value == "~" || value->starts_with("~/"))) return *home + value->substr(1);
  return value;
}

/// Empty if there is no home folder.
fs::path in_hub_home(const char* name) {
  if (const auto home = path_setting({"HF_HOME"})) return *home / name;
  if (const auto caches = path_setting({"XDG_CACHE_HOME"})) return *caches / "huggingface" / name;
  if (const auto home = path_setting({"HOME"})) return *home / ".cache" / "huggingface" / name;
  return {};
}

std::string hub_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  const std::string given = environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value_or("");
  if (!trimmed(given).empty()) return std::string(trimmed(given));
  const fs::path file = path_setting({"HF_TOKEN_PATH"}).value_or(in_hub_home("token"));
  return path_exists(file) ? std::string(trimmed(read_document(file).text)) : "";
}

std::chrono::seconds timeout_setting(const char* name, std::chrono::seconds usual) {
  const auto value = environment({name});
  if (!value) return usual;
  // People write a huge number for "never", and a day is as good.
  constexpr Count day = 86'400;
  const Count seconds = std::min(within(name, [&] { return parse_count(*value, 0, max_count); }), day);
  return seconds == 0 ? usual : std::chrono::seconds(seconds);
}

}  // namespace

fs::path hub_cache_folder() {
  return path_setting({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}).value_or(in_hub_home("hub"));
}

bool hub_is_offline() { return is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

Endpoint hub_endpoint() {
  Endpoint endpoint{.url = environment({"HF_ENDPOINT"}).value_or("https://huggingface.co"),
                    .token = hub_token()};
  while (endpoint.url.ends_with('/')) endpoint.url.pop_back();
  if (!origin_of(endpoint.url) || endpoint.url.find_first_of("?#") != std::string::npos) {
    throw InputError("HF_ENDPOINT is not the URL of a server", "write it as https://HOST[:PORT][/PATH]");
  }
  endpoint.connect_timeout = timeout_setting("HF_HUB_ETAG_TIMEOUT", endpoint.connect_timeout);
  endpoint.stall_timeout = timeout_setting("HF_HUB_DOWNLOAD_TIMEOUT", endpoint.stall_timeout);
  return endpoint;
}

}  // namespace tierline
