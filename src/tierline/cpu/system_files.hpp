#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/core/integer.hpp"

/// The small files under /proc and /sys. One that is absent or closed to us reads as empty.
namespace tierline::cpu {

std::string system_text(const std::filesystem::path& path);

/// The whole numbers that `text` starts with; or, with a key, those after it on the first line that starts
/// with it. A word such as "max" ends them.
std::vector<Count> numbers_in(std::string_view text, std::string_view key = {});

/// The first of those in a file.
std::optional<Count> system_number(const std::filesystem::path& path, std::string_view key = {});

}  // namespace tierline::cpu
