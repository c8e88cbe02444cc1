#include "tierline/model/hub.hpp"

#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/json.hpp"
#include "tierline/model/hub_settings.hpp"

namespace tierline {
namespace {

// The first request holds any config, or the header of a later part of a split file. Further ones double, so
// that a header with a large vocabulary takes few.
constexpr Count first_fetch = Count{256} << 10U;
constexpr Count largest_fetch = Count{32} << 20U;

struct HubRepository {
  HubId id;
  Endpoint endpoint;
  std::string commit;  ///< of the first answer that named one
};

// The server's own words are never shown: a mirror or a proxy may repeat the request in them.
InputError hub_refusal(const HubRepository& hub, const Download& answer) {
  const std::string code = header_field(answer.head, "x-error-code");
  const std::string message = lower_case(header_field(answer.head, "x-error-message"));
  const int status = answer.head.status;
  const bool has_token = !hub.endpoint.token.empty();
  const std::string page = fmt::format("https://huggingface.co/{}", hub.id.repository);

  if (code == "GatedRepo") {
    if (!has_token) {
      return {"the model is gated, and no token is set",
              fmt::format("accept its terms at {}, then set HF_TOKEN or run `hf auth login`", page)};
    }
    return {"the model is gated, and your token does not open it",
            fmt::format("ask for access at {}, and check that HF_TOKEN is valid and may read gated models",
                        page)};
  }
  if (code == "RevisionNotFound") {
    return {fmt::format("the repository has no revision {}", in_quotes(hub.id.revision)),
            "give a branch, a tag or a commit after the @"};
  }
  if (status == 401 && has_token && message.starts_with("invalid credentials")) {
    return {fmt::format("{} rejects your token", answer.origin),
            "set HF_TOKEN to a valid one, or run `hf auth login` again"};
  }
  // To a stranger the Hub answers 401 for a missing model too, so as not to give away private names.
  if (code == "RepoNotFound" || (answer.from_endpoint && (status == 401 || status == 404))) {
    return {fmt::format("not found: it is no local path, and {} has no such model or keeps it private",
                        answer.origin),
            has_token ? "check the spelling, and that your token (HF_TOKEN) may read it"
                      : "check the spelling; for a private or gated model, set HF_TOKEN"};
  }
  return {
      fmt::format("{} refuses the request: HTTP {}", answer.origin, status),
      answer.from_endpoint && status == 403
          ? "if the model is gated or private, set HF_TOKEN to a token that may read it; else check any proxy"
          : "check HF_ENDPOINT and any proxy, or give the path of a local copy"};
}

InputError changed_meanwhile() { return {"it changed on the server while it was being read", "try again"}; }

/// Nothing if the repository has no such file.
std::optional<Download> ask_hub(HubRepository& hub, const std::string& path, Count offset, Count length) {
  Download answer = [&] {
    try {
      return download(hub.endpoint, path, offset, length);
    } catch (const InputError& error) {
      if (!hub.commit.empty()) throw;
      throw InputError("it is no local path, so the Hub was asked, but " + error.cause(), error.remedy());
    }
  }();
  if (const std::string commit = header_field(answer.head, "x-repo-commit"); !commit.empty()) {
    if (!hub.commit.empty() && commit != hub.commit) throw changed_meanwhile();
    hub.commit = commit;
  }
  if (succeeded(answer)) return answer;
  // A mirror may give no code. A 404 from the storage behind a redirect is a fault, not an absence.
  const std::string code = header_field(answer.head, "x-error-code");
  if (answer.head.status == 404 && (code == "EntryNotFound" || (code.empty() && answer.from_endpoint))) {
    return std::nullopt;
  }
  throw hub_refusal(hub, answer);
}

/// A file on the Hub, with the part of it that was fetched last.
struct HubFile {
  std::shared_ptr<HubRepository> hub;
  std::string path;
  Count size = 0;
  Count start = 0;  ///< of `bytes`
  std::string bytes;
  Count ahead = 4 * first_fetch;
};

std::string read_hub_file(HubFile& file, Count offset, Count length) {
  length = std::clamp<Count>(file.size - offset, 0, length);
  if (length == 0) return "";
  const auto held_to = [&] { return file.start + std::ssize(file.bytes); };
  if (offset < file.start || offset + length > held_to()) {
    file.bytes.erase(0, offset < file.start ? file.bytes.size() : offset - file.start);
    file.start = offset;
  }
  while (held_to() < offset + length) {
    const Count wanted = std::min(std::max(offset + length - held_to(), file.ahead), file.size - held_to());
    const auto more = ask_hub(*file.hub, file.path, held_to(), wanted);
    if (!more || more->bytes.empty() || more->size.value_or(file.size) != file.size)
      throw changed_meanwhile();
    file.bytes += more->bytes;
    file.ahead = std::min(2 * file.ahead, largest_fetch);
  }
  return file.bytes.substr(offset - file.start, length);
}

std::optional<ByteSource> open_hub_file(const std::shared_ptr<HubRepository>& hub, const std::string& name) {
  const std::string path = fmt::format("/{}/resolve/{}/{}", hub->id.repository,
                                       percent_encoded(hub->id.revision), percent_encoded(name, "/"));
  auto first = ask_hub(*hub, path, 0, first_fetch);
  // A server that streams gives no size: the end of a small file shows it.
  if (first && !first->size) first = ask_hub(*hub, path, 0, limits::file_bytes);
  if (!first) return std::nullopt;
  const auto size = first->size;
  if (!size) {
    throw InputError(fmt::format("{} does not say how large {} is", first->origin, in_quotes(name)),
                     "download the file, and give its path");
  }
  const auto file = std::make_shared<HubFile>(
      HubFile{.hub = hub, .path = path, .size = *size, .bytes = std::move(first->bytes)});
  const std::string shown = hub_name(hub->id) + "/" + printable(name);
  return ByteSource{shown, *size, [=](Count offset, Count length) {
                      return within(shown, [&] { return read_hub_file(*file, offset, length); });
                    }};
}

std::vector<std::string> list_hub_files(HubRepository& hub) {
  const HubId& id = hub.id;
  const std::string revision = id.revision == "main" ? "" : "/revision/" + percent_encoded(id.revision);
  const auto answer = ask_hub(hub, "/api/models/" + id.repository + revision, 0, limits::file_bytes);
  if (!answer) {
    Download absent;
    absent.origin = origin_of(hub.endpoint.url).value_or("");
    absent.head.status = 404;
    throw hub_refusal(hub, absent);
  }
  const Json info = Json::parse(answer->bytes, nullptr, false);
  const auto files = info.find("siblings");
  if (files == info.end() || !files->is_array()) {
    throw InputError(fmt::format("{} did not answer with a list of files", answer->origin),
                     "check HF_ENDPOINT, or name the file, as in ORG/NAME/FILE.gguf");
  }
  std::vector<std::string> names;
  for (const Json& file : *files) {
    const auto name = file.find("rfilename");
    if (name != file.end() && name->is_string()) names.push_back(name->get<std::string>());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

Folder hub_folder(const HubId& id) {
  const std::string name = hub_name(id);
  if (hub_is_offline()) {
    throw InputError(
        fmt::format(
            "{}: it is no local path, what is needed of it is not in the Hugging Face cache ({}), and "
            "offline mode is on",
            name, hub_cache_folder().string()),
        "unset HF_HUB_OFFLINE (and TRANSFORMERS_OFFLINE), or give the path of a local copy");
  }
  const auto hub = std::make_shared<HubRepository>(HubRepository{id, within(name, hub_endpoint)});
  return {name,
          [=](const std::string& file) { return within(name, [&] { return open_hub_file(hub, file); }); },
          [=] { return within(name, [&] { return list_hub_files(*hub); }); }};
}

}  // namespace tierline
