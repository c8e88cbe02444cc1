#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tierline/core/integer.hpp"
#include "tierline/io/document.hpp"

namespace tierline {

/// A file that is read in parts, from a disk or a server.
struct ByteSource {
  std::string name;  ///< for messages
  Count size = 0;
  /// The bytes from `offset`: `length` of them, or as many as there are. Throws InputError.
  std::function<std::string(Count offset, Count length)> read;
};

/// The files of a checkpoint, on a disk or a server. Their names are relative, with "/" between folders.
struct Folder {
  std::string name;  ///< for messages
  /// Nothing if there is no such file.
  std::function<std::optional<ByteSource>(const std::string& file)> open;
  /// In order of name.
  std::function<std::vector<std::string>()> list;
};

/// Lists the folder's own files, not those of folders within it.
Folder local_folder(const std::filesystem::path& path);

/// Reads and decodes the whole of a text file of at most `most` bytes.
Document read_document(const ByteSource& source, Count most);

}  // namespace tierline
