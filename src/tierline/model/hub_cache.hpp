#pragma once

#include <optional>
#include <string>

#include "tierline/io/source.hpp"
#include "tierline/model/hub_id.hpp"

namespace tierline {

/// What the Hugging Face cache holds of one commit of a repository. It is only ever read.
struct Snapshot {
  std::filesystem::path repository;  ///< the folder models--ORG--NAME
  std::string commit;
};

/// Nothing if the cache does not know the revision.
std::optional<Snapshot> find_snapshot(const HubId& id);

/// The files that were downloaded, those in subfolders included.
Folder snapshot_folder(const Snapshot& snapshot);

/// Whether the commit has `file`, downloaded or not. Nothing if the cache does not say.
std::optional<bool> commit_has(const Snapshot& snapshot, const std::string& file);

}  // namespace tierline
