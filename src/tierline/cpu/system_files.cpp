#include "tierline/cpu/system_files.hpp"

#include <fstream>
#include <iterator>
#include <sstream>

#include "tierline/core/text.hpp"

namespace tierline::cpu {

std::string system_text(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::vector<Count> numbers_in(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with(key)) continue;
    std::istringstream rest{std::string(line.substr(key.size()))};
    return {std::istream_iterator<Count>(rest), {}};
  }
  return {};
}

std::optional<Count> system_number(const std::filesystem::path& path, std::string_view key) {
  const std::vector<Count> numbers = numbers_in(system_text(path), key);
  return numbers.empty() ? std::nullopt : std::optional(numbers.front());
}

}  // namespace tierline::cpu
