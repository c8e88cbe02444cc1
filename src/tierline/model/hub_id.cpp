#include "tierline/model/hub_id.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "tierline/core/error.hpp"
#include "tierline/core/names.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/download.hpp"

namespace tierline {
namespace {

constexpr auto hub_hosts = make_names("huggingface.co/", "www.huggingface.co/", "hf.co/");

using PathParts = std::span<const std::string_view>;

std::string joined_path(PathParts parts) {
  std::string path;
  for (const std::string_view part : parts) path += std::string(part) + "/";
  if (!path.empty()) path.pop_back();
  return path;
}

/// The Hub's rule for the name of an owner or a repository.
bool is_hub_word(std::string_view word) {
  const auto is_edge = [](char letter) { return letter == '-' || letter == '.'; };
  return !word.empty() && word.size() <= 96 && percent_encoded(word) == word && !is_edge(word.front()) &&
         !is_edge(word.back()) && word.find('~') == std::string_view::npos &&
         word.find("--") == std::string_view::npos && word.find("..") == std::string_view::npos;
}

/// Whether `path` cannot lead out of the folder that it is joined to.
bool stays_inside(std::string_view path) {
  return printable(path) == path && std::ranges::none_of(split(path, '/'), [](std::string_view part) {
           return part.empty() || part == "." || part == "..";
         });
}

bool is_sound_id(const HubId& id) {
  const auto words = split(id.repository, '/');
  return words.size() == 2 && std::ranges::all_of(words, is_hub_word) && stays_inside(id.revision) &&
         (id.file.empty() || (id.variant.empty() && id.file.ends_with(".gguf") && stays_inside(id.file)));
}

/// Splits REVISION/FILE, where a pull request's revision has slashes of its own.
void take_revision_and_file(HubId& id, PathParts parts) {
  const std::size_t length = parts.size() >= 3 && parts.front() == "refs" ? 3 : 1;
  id.revision = percent_decoded(joined_path(parts.first(length)));
  id.file = percent_decoded(joined_path(parts.subspan(length)));
}

std::optional<HubId> parse_short_id(std::string_view text) {
  // Takes a marked part off the text, as far as the other mark: they may come in either order.
  std::string rest(text);
  const auto take = [&](char mark) -> std::optional<std::string> {
    const std::size_t start = rest.find(mark);
    if (start == std::string::npos) return std::nullopt;
    const std::size_t length = rest.find(mark == ':' ? '@' : ':', start) - start;
    const std::string part = rest.substr(start, length);
    rest.erase(start, length);
    return part.substr(1);
  };
  const auto variant = take(':');
  const auto revision = take('@');
  const auto parts = split(rest, '/');
  if (parts.size() < 2 || variant == "" || rest.ends_with('/')) return std::nullopt;

  HubId id{.repository = joined_path(PathParts(parts).first(2)),
           .revision = revision.value_or("main"),
           .variant = variant.value_or(""),
           .file = joined_path(PathParts(parts).subspan(2))};
  if (revision && revision->ends_with(".gguf") && id.file.empty()) {
    take_revision_and_file(id, split(*revision, '/'));
  }
  return is_sound_id(id) ? std::optional(id) : std::nullopt;
}

/// `path` is what follows the host.
std::optional<HubId> parse_page_path(std::string_view path) {
  path = path.substr(0, path.find_first_of("?#"));
  if (path.ends_with('/')) path.remove_suffix(1);
  const auto parts = split(path, '/');
  if (parts.front() == "datasets" || parts.front() == "spaces" || parts.front() == "collections") {
    return std::nullopt;
  }
  if (parts.size() < 4 || !find_name(parts[2], make_names("tree", "blob", "resolve", "raw"))) {
    return parse_short_id(path);
  }
  HubId id{.repository = joined_path(PathParts(parts).first(2))};
  take_revision_and_file(id, PathParts(parts).subspan(3));
  if (id.file == "config.json") id.file.clear();
  return is_sound_id(id) ? std::optional(id) : std::nullopt;
}

std::optional<HubId> parse_web_address(std::string_view address) {
  const std::string lowered = lower_case(address);
  if (lowered.starts_with("hf://")) return parse_page_path(address.substr(5));
  for (const std::string scheme : {"https://", "http://", ""}) {
    for (const std::string_view host : hub_hosts) {
      const std::string start = scheme + std::string(host);
      if (lowered.starts_with(start)) return parse_page_path(address.substr(start.size()));
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_web_address(std::string_view reference) {
  const std::string lowered = lower_case(reference);
  return lowered.find("://") != std::string::npos ||
         std::ranges::any_of(hub_hosts, [&](std::string_view host) { return lowered.starts_with(host); });
}

std::optional<HubId> parse_hub_id(std::string_view reference) {
  if (!is_web_address(reference)) return parse_short_id(reference);
  if (auto id = parse_web_address(reference)) return id;
  // The URL is not quoted: it may hold a password or a signature.
  throw InputError("the URL is not that of a model, its config.json or a GGUF file on huggingface.co",
                   "give the model as ORG/NAME, and for a mirror set HF_ENDPOINT");
}

std::string hub_name(const HubId& id) {
  return id.revision == "main" ? id.repository : id.repository + "@" + id.revision;
}

}  // namespace tierline
