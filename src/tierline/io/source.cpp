#include "tierline/io/source.hpp"

#include <algorithm>
#include <fstream>
#include <memory>

#include "tierline/core/error.hpp"
#include "tierline/io/file.hpp"

namespace tierline {
namespace {

namespace fs = std::filesystem;

ByteSource local_file(const fs::path& path) {
  const auto unreadable = [name = path.string()] {
    return InputError(name + ": cannot read it", "check that it is a file, and its permissions");
  };
  std::error_code error;
  const auto size = static_cast<Count>(fs::file_size(path, error));
  const auto stream = std::make_shared<std::ifstream>(path, std::ios::binary);
  if (error || !*stream) throw unreadable();
  return {path.string(), size, [=](Count offset, Count length) {
            std::string bytes(std::clamp<Count>(size - offset, 0, length), '\0');
            if (!bytes.empty() && !stream->seekg(offset).read(bytes.data(), std::ssize(bytes)))
              throw unreadable();
            return bytes;
          }};
}

}  // namespace

Folder local_folder(const fs::path& path) {
  const auto open = [path](const std::string& file) {
    return path_exists(path / file) ? std::optional(local_file(path / file)) : std::nullopt;
  };
  const auto list = [path] {
    std::vector<std::string> names;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(path.empty() ? "." : path, ignored)) {
      if (entry.is_regular_file(ignored)) names.push_back(entry.path().filename().string());
    }
    std::ranges::sort(names);
    return names;
  };
  return {path.empty() ? "." : path.string(), open, list};
}

Document read_document(const ByteSource& source, Count most) {
  require_size_within(most, source.size, source.name);
  return decode_document(source.name, source.read(0, source.size));
}

}  // namespace tierline
