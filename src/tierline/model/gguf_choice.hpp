#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tierline {

/// One model among the files of a folder: a GGUF file, or a split set of them.
struct GgufChoice {
  std::string file;  ///< the first that is there
  std::string stem;  ///< its path, less "-00001-of-00003" and ".gguf"
  bool complete = true;
};

/// Leaves out the GGUF files that hold no model: vision projectors and importance matrices.
std::vector<GgufChoice> gguf_choices(const std::vector<std::string>& files);

/// Those that `variant` names, whatever its case; all if it is empty. Q4_K does not name Q4_K_M.
std::vector<GgufChoice> choices_named(const std::vector<GgufChoice>& choices, std::string_view variant);

/// For each choice, the shortest ending of its name that names it alone; failing that, its file.
std::vector<std::string> variant_names(const std::vector<GgufChoice>& choices);

}  // namespace tierline
