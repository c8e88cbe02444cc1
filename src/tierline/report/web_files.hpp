#pragma once

#include <algorithm>

#include "tierline/io/embedded.hpp"

namespace tierline {

/// A file of data/web/, or the glossary, which must exist.
inline std::string_view web_file(std::string_view name) {
  return std::ranges::find(embedded_web_files(), name, &EmbeddedFile::name)->text;
}

}  // namespace tierline
