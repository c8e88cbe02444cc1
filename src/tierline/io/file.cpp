#include "tierline/io/file.hpp"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <memory>
#include <system_error>

#include <fmt/core.h>
#include <unistd.h>

#include "tierline/core/error.hpp"

namespace tierline {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::error_code last_error() { return {errno, std::generic_category()}; }

/// Signals that would end the program wait for as long as it lives.
class Uninterrupted {
 public:
  Uninterrupted() {
    sigset_t endings;
    sigemptyset(&endings);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&endings, signal);
    pthread_sigmask(SIG_BLOCK, &endings, &m_before);
  }
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted() { pthread_sigmask(SIG_SETMASK, &m_before, nullptr); }

 private:
  sigset_t m_before{};
};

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
  const Uninterrupted until_the_draft_is_gone;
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
