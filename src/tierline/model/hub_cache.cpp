#include "tierline/model/hub_cache.hpp"

#include <algorithm>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/file.hpp"
#include "tierline/io/json.hpp"
#include "tierline/model/hub_settings.hpp"

namespace tierline {
namespace {

namespace fs = std::filesystem;

fs::path snapshot_path(const Snapshot& snapshot) {
  return snapshot.repository / "snapshots" / snapshot.commit;
}

/// Recent clients keep the list of a commit's files. A damaged list is as good as none.
std::optional<bool> is_in_cached_tree(const Snapshot& snapshot, const std::string& file) {
  const fs::path path = snapshot.repository / "trees" / (snapshot.commit + ".json");
  if (!path_exists(path)) return std::nullopt;
  try {
    const Json tree = parse_json_object(read_document(path));
    const auto files = tree.find("files");
    if (files == tree.end() || !files->is_object()) return std::nullopt;
    return files->contains(file);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<Snapshot> find_snapshot(const HubId& id) {
  const fs::path cache = hub_cache_folder();
  if (cache.empty()) return std::nullopt;
  std::string folder = "models--" + id.repository;
  folder.replace(folder.find('/'), 1, "--");

  Snapshot snapshot{cache / folder, id.revision};
  const fs::path ref = snapshot.repository / "refs" / id.revision;
  std::error_code ignored;
  if (fs::is_regular_file(ref, ignored)) snapshot.commit = trimmed(read_document(ref).text);
  const bool is_name = !snapshot.commit.empty() && snapshot.commit.find_first_of("./") == std::string::npos;
  return is_name && path_exists(snapshot_path(snapshot)) ? std::optional(snapshot) : std::nullopt;
}

Folder snapshot_folder(const Snapshot& snapshot) {
  const fs::path path = snapshot_path(snapshot);
  Folder folder = local_folder(path);
  folder.list = [path] {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::recursive_directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
      // A link whose blob was deleted is no file.
      if (entry->is_regular_file(error)) names.push_back(entry->path().lexically_relative(path).string());
    }
    std::ranges::sort(names);
    return names;
  };
  return folder;
}

std::optional<bool> commit_has(const Snapshot& snapshot, const std::string& file) {
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(snapshot_path(snapshot) / file, ignored))) return true;
  if (path_exists(snapshot.repository / ".no_exist" / snapshot.commit / file)) return false;
  return is_in_cached_tree(snapshot, file);
}

}  // namespace tierline
