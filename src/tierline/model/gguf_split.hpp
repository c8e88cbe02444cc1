#pragma once

#include <string>

#include "tierline/model/gguf_header.hpp"

namespace tierline {

/// A whole model's header, from one file or from all of a split set.
struct GgufSet {
  std::string name;   ///< the file's, without its folder, part number and extension
  std::string place;  ///< for messages: the file that holds the metadata
  GgufHeader header;
};

/// `file` may be any part of a set.
GgufSet read_gguf_set(const Folder& folder, const std::string& file);

}  // namespace tierline
