#pragma once

#include <span>
#include <string_view>

#include "tierline/io/document.hpp"

namespace tierline {

/// A file of data/ that was compiled into the program (see cmake/embed.cmake).
struct EmbeddedFile {
  std::string_view name;  ///< without its extension
  std::string_view text;
};

inline Document as_document(const EmbeddedFile& file) {
  return {std::string(file.name), std::string(file.text)};
}

std::span<const EmbeddedFile> embedded_calibration();
std::span<const EmbeddedFile> embedded_completions();
std::span<const EmbeddedFile> embedded_devices();
std::span<const EmbeddedFile> embedded_device_families();
std::span<const EmbeddedFile> embedded_engines();
std::span<const EmbeddedFile> embedded_presets();
std::span<const EmbeddedFile> embedded_scripts();
std::span<const EmbeddedFile> embedded_web_files();

}  // namespace tierline
