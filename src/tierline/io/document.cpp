#include "tierline/io/document.hpp"

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/io/byte_stream.hpp"
#include "tierline/io/encoding.hpp"
#include "tierline/io/log_prefix.hpp"

namespace tierline {

Document read_document(const std::filesystem::path& path) {
  ByteStream stream(path);
  std::string bytes;
  while (!within(stream.name(), [&] { return stream.peek(); }).empty()) {
    bytes += stream.next();
    require_size_within(limits::file_bytes, std::ssize(bytes), stream.name());
  }
  return decode_document(stream.name(), bytes);
}

Document decode_document(const std::string& name, std::string_view bytes) {
  return {name, without_shared_prefixes(within(name, [&] { return decode_text(bytes); }))};
}

void require_size_within(Count most, Count size, const std::string& name) {
  if (size <= most) return;
  throw InputError(fmt::format("{}: the file is over the limit of {} MiB", name, most >> 20U),
                   "check that it is the right file");
}

}  // namespace tierline
