#include "support/support.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace tierline::test {

namespace fs = std::filesystem;

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  const std::size_t place = text.find(from);
  if (place == std::string::npos) throw std::logic_error("the fixture has no " + from);
  return text.replace(place, from.size(), to);
}

Scratch::Scratch() : m_previous(fs::current_path()) {
  std::string name = (fs::temp_directory_path() / "tierline-test-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  m_folder = name;
  fs::current_path(m_folder);
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::current_path(m_previous, ignored);
  fs::remove_all(m_folder, ignored);
}

void write_file(const fs::path& path, const std::string& bytes) {
  if (path.has_parent_path()) fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string read_file(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace tierline::test
