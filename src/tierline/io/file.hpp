#pragma once

#include <filesystem>
#include <string_view>

namespace tierline {

/// Replaces the file at `path` in one step, so that a failure or Ctrl-C leaves what was there before.
void write_atomically(const std::filesystem::path& path, std::string_view text);

/// Throws what write_atomically would, as far as that can be known beforehand. Changes nothing.
void require_writable(const std::filesystem::path& path);

/// Whether something is at `path`. Never throws, whatever the path holds.
bool path_exists(const std::filesystem::path& path);

/// Whether a user who typed `reference` meant a file and not a built-in name.
bool looks_like_path(std::string_view reference, std::string_view extension);

}  // namespace tierline
