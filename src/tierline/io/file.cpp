#include "tierline/io/file.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <fmt/core.h>
#include <unistd.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/io/encoding.hpp"

namespace tierline {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::error_code last_error() { return {errno, std::generic_category()}; }

std::string read_bytes(std::FILE* file) {
  std::string bytes;
  std::array<char, 65536> buffer{};
  while (file != nullptr && std::feof(file) == 0 && std::ferror(file) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file));
    if (std::ssize(bytes) > limits::file_bytes) {
      throw InputError(fmt::format("the file is over the limit of {} MiB", limits::file_bytes >> 20U),
                       "check that it is the right file");
    }
  }
  if (file == nullptr || std::ferror(file) != 0) {
    throw InputError("cannot read it: " + last_error().message(), "check the path and its permissions");
  }
  return bytes;
}

std::error_code write_bytes(const fs::path& path, const char* mode, std::string_view text) {
  const File file(std::fopen(path.c_str(), mode));
  const bool written = file && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
                       std::fflush(file.get()) == 0 &&
                       (fsync(fileno(file.get())) == 0 || errno == EINVAL);  // a pipe cannot be synced
  return written ? std::error_code() : last_error();
}

std::error_code replace_file(const fs::path& path, std::string_view text) {
  std::error_code ignored;
  const fs::file_status old = fs::status(path, ignored);
  if (fs::exists(old) && !fs::is_regular_file(old)) return write_bytes(path, "wb", text);  // e.g. /dev/stdout

  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);  // a symbolic link stays one
  if (error) return error;
  const fs::path draft = fmt::format("{}.{}.tmp", target.string(), getpid());
  error = write_bytes(draft, "wbx", text);
  if (!error && fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
  if (!error) fs::rename(draft, target, error);
  if (error) fs::remove(draft, ignored);
  return error;
}

[[noreturn]] void refuse_to_write(const fs::path& path, std::error_code error) {
  throw InputError(fmt::format("{}: cannot write it: {}", path.string(), error.message()),
                   "check that the folder exists, can be written and has room");
}

}  // namespace

Document read_document(const fs::path& path) {
  const bool is_stdin = path == "-";
  const std::string name = is_stdin ? "standard input" : path.string();
  return within(name, [&] {
    const File file(is_stdin ? nullptr : std::fopen(path.c_str(), "rb"));
    return Document{name, decode_text(read_bytes(is_stdin ? stdin : file.get()))};
  });
}

void write_atomically(const fs::path& path, std::string_view text) {
  if (const std::error_code error = replace_file(path, text)) refuse_to_write(path, error);
}

void require_writable(const fs::path& path) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (fs::is_directory(old) || !path.has_filename())
    refuse_to_write(path, std::make_error_code(std::errc::is_a_directory));
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  const fs::path changed = fs::exists(old) && !fs::is_regular_file(old) ? path : target.parent_path() / "";
  if (access(changed.c_str(), W_OK) != 0) refuse_to_write(path, last_error());
}

bool path_exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool looks_like_path(std::string_view reference, std::string_view extension) {
  return reference == "-" || reference.ends_with(extension) || reference.starts_with('/') ||
         reference.starts_with('.') || path_exists(reference);
}

}  // namespace tierline
