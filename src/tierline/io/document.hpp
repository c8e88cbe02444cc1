#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "tierline/core/error.hpp"
#include "tierline/core/integer.hpp"

namespace tierline {

/// Text, with the name by which messages refer to it.
struct Document {
  std::string name;
  std::string text;
};

/// Reads a text file of at most limits::file_bytes, unpacked if it is in gzip's format. The path "-" is
/// standard input.
Document read_document(const std::filesystem::path& path);

/// Decoded as by decode_text, and less the prefixes that a log has put before every line.
Document decode_document(const std::string& name, std::string_view bytes);

/// `size` is that of the file of this name.
void require_size_within(Count most, Count size, const std::string& name);

}  // namespace tierline
