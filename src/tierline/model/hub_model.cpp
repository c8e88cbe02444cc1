#include "tierline/model/hub_model.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/model/checkpoint.hpp"
#include "tierline/model/gguf.hpp"
#include "tierline/model/gguf_choice.hpp"
#include "tierline/model/hub.hpp"
#include "tierline/model/hub_cache.hpp"
#include "tierline/model/hub_settings.hpp"

namespace tierline {
namespace {

/// A GGUF repository often has a config.json too, which is a stub or describes the unquantized model.
bool is_meant_as_gguf(const HubId& id) {
  return !id.variant.empty() || !id.file.empty() ||
         lower_case(split(id.repository, '/').back()).find("gguf") != std::string::npos;
}

std::optional<Model> read_repository_config(const HubId& id, const Folder& folder) {
  const auto config = folder.open("config.json");
  if (!config) return std::nullopt;
  Model model = read_checkpoint_config(read_document(*config, limits::file_bytes), folder);
  model.name = split(id.repository, '/').back();
  return model;
}

/// The cache holds only what some program asked for, so a sidecar that it lacks may yet be in the repository.
std::optional<Model> read_cached_config(const HubId& id, const Snapshot& snapshot) {
  const Folder cached = snapshot_folder(snapshot);
  if (!cached.open("config.json")) return std::nullopt;
  std::vector<std::string> unknown;
  const auto open = [&](const std::string& file) -> std::optional<ByteSource> {
    if (auto source = cached.open(file)) return source;
    const auto exists = commit_has(snapshot, file);
    if (!exists) add_once(unknown, file);
    if (!exists.value_or(false)) return std::nullopt;
    return within(file, [&] { return hub_folder({id.repository, snapshot.commit}); }).open(file);
  };
  auto model = read_repository_config(id, {cached.name, open, cached.list});
  // No loader asks for .gitattributes: it comes with a download of the whole repository.
  if (model && !unknown.empty() && !model->stored_as && !model->unread_quantization &&
      !cached.open(".gitattributes")) {
    model->warnings.push_back(fmt::format(
        "{} was read from the Hugging Face cache, which does not say whether it has {}, so it is taken to be "
        "unquantized; `hf download {} --include '*.json' --include .gitattributes` settles that.",
        hub_name(id), list_of(unknown, "or"),
        id.revision == "main" ? id.repository : id.repository + " --revision " + id.revision));
  }
  return model;
}

/// `place` says where `choices` were found.
std::string chosen_file(const HubId& id, const std::vector<GgufChoice>& choices, const std::string& place) {
  const auto named = choices_named(choices, id.variant);
  if (named.size() == 1) return named.front().file;
  const auto names = variant_names(named.empty() ? choices : named);
  const std::string remedy =
      fmt::format("choose {}, as in {}:{}", list_of(names, "or"), hub_name(id), names[0]);
  if (named.empty()) {
    throw InputError(fmt::format("{}: {} has no GGUF variant {}", hub_name(id), place, in_quotes(id.variant)),
                     remedy);
  }
  throw InputError(fmt::format("{}: {} has {} GGUF variants{}", hub_name(id), place, named.size(),
                               id.variant.empty() ? "" : " named " + in_quotes(id.variant)),
                   remedy);
}

std::optional<Model> read_cached_gguf(const HubId& id, const Folder& cached) {
  const auto choices = gguf_choices(cached.list());
  const bool is_offline = hub_is_offline();
  const auto named = choices_named(choices, id.file.empty() ? id.variant : id.file);
  if (!id.file.empty()) {
    const bool is_whole = named.size() == 1 && named.front().complete;
    if (cached.open(id.file) && (is_whole || is_offline)) return read_gguf(cached, id.file);
    return std::nullopt;
  }
  if (is_offline && !choices.empty()) {
    return read_gguf(cached, chosen_file(id, choices, "offline mode is on, and the Hugging Face cache"));
  }
  // With no variant given, what happens to be cached must not make the choice.
  if (id.variant.empty() || named.size() != 1 || !named.front().complete) return std::nullopt;
  return read_gguf(cached, named.front().file);
}

Model read_remote_model(const HubId& id) {
  const Folder folder = hub_folder(id);
  if (!id.file.empty()) return read_gguf(folder, id.file);
  if (!is_meant_as_gguf(id)) {
    if (auto model = read_repository_config(id, folder)) return *model;
  }
  const auto choices = gguf_choices(folder.list());
  if (!choices.empty()) return read_gguf(folder, chosen_file(id, choices, "the repository"));
  if (!id.variant.empty()) {
    throw InputError(
        fmt::format("{}: the repository has no GGUF files", folder.name),
        fmt::format("leave out \":{}\", and give the format with --weights", printable(id.variant)));
  }
  if (is_meant_as_gguf(id)) {
    if (auto model = read_repository_config(id, folder)) return *model;
  }
  throw InputError(fmt::format("{}: the repository has neither a config.json nor a GGUF file", folder.name),
                   "give a repository in the transformers or GGUF format; for an adapter, its base model");
}

}  // namespace

Model read_hub_model(const HubId& id) {
  if (const auto snapshot = find_snapshot(id)) {
    if (!is_meant_as_gguf(id)) {
      if (auto model = read_cached_config(id, *snapshot)) return *model;
    }
    if (auto model = read_cached_gguf(id, snapshot_folder(*snapshot))) return *model;
  }
  return read_remote_model(id);
}

}  // namespace tierline
