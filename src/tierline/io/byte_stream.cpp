#include "tierline/io/byte_stream.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include "tierline/core/error.hpp"
#include "tierline/core/interrupt.hpp"
#include "tierline/core/limits.hpp"

namespace tierline {
namespace {

constexpr int piece_bytes = 65536;

InputError unreadable_stream() {
  return {"cannot read it: " + std::generic_category().message(errno), "check the path and its permissions"};
}

}  // namespace

// zlib passes on unchanged what is not compressed.
ByteStream::ByteStream(const std::filesystem::path& path)
    : m_name(path == "-" ? "standard input" : path.string()),
      m_file(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose) {
  if (!m_file) throw unreadable_stream().at(m_name);
}

std::string_view ByteStream::peek() {
  if (!m_piece.empty() || m_is_cut_off) return m_piece;
  m_piece.resize(piece_bytes);
  const int size = gzread(m_file.get(), m_piece.data(), piece_bytes);
  int status = Z_OK;
  gzerror(m_file.get(), &status);
  if (status == Z_ERRNO) throw unreadable_stream();
  m_is_cut_off = status == Z_BUF_ERROR && m_forgives_cut;
  refuse_if(status != Z_OK && !m_is_cut_off, "the compressed file is damaged or cut off",
            "download it again");
  m_piece.resize(std::max(size, 0));
  m_unpacked += std::ssize(m_piece);
  // A pipe has no offset.
  if (const Count packed = m_unpacked > 2 * limits::line_bytes ? gzoffset(m_file.get()) : 0;
      packed > 0 && m_unpacked / packed >= limits::expansion) {
    throw InputError(fmt::format("it unpacks to over the limit of {} times its size", limits::expansion),
                     "check that it is the right file; if so, unpack it with gunzip");
  }
  return m_piece;
}

std::string ByteStream::next() {
  checkpoint();
  peek();
  return std::exchange(m_piece, {});
}

}  // namespace tierline
