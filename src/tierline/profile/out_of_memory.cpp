// The three wordings of PyTorch's message.
#include "tierline/core/error.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/profile/readers.hpp"

namespace tierline {
namespace {

std::optional<Bytes> size_after(std::string_view message, std::string_view marker) {
  const auto words = words_of(text_after(message, marker));
  return words.size() >= 2 ? printed_size(words[0], words[1]) : std::nullopt;
}

std::optional<Bytes> size_before(std::string_view message, Markers markers) {
  for (const std::string_view marker : markers) {
    const auto words = words_of(text_before(message, marker));
    if (words.size() < 2) continue;
    if (const auto size = printed_size(words[words.size() - 2], words.back())) return size;
  }
  return std::nullopt;
}

/// A terminal or an editor may have wrapped it.
std::string whole_message(LineReader& lines) {
  constexpr int most_lines = 12;
  constexpr std::size_t longest = 8192;
  std::string message;
  for (int count = 0; count < most_lines; ++count) {
    const auto line = next_plain_line(lines);
    if (!line) break;
    if (mentions(message, "Tried to allocate") && mentions(*line, "Tried to allocate")) {
      lines.put_back();
      break;
    }
    const std::size_t start = count == 0 ? line->find("out of memory") : 0;
    for (const std::string_view word :
         words_of(std::string_view(*line).substr(std::min(start, line->size()), longest)))
      message.append(word).append(1, ' ');
    if (mentions_any(message, {"but unallocated", "cached)", "by PyTorch)"})) break;
  }
  return message;
}

}  // namespace

OutOfMemory read_out_of_memory(LineReader& lines) {
  const std::string message = whole_message(lines);
  const auto requested = size_after(message, "Tried to allocate");
  if (!requested) {
    throw InputError(
        lines.place() + ": the message does not say how much was asked for",
        "if it says \"more than 1EB\", a size was computed wrongly; otherwise give the whole message");
  }
  OutOfMemory failure{.requested = *requested,
                      .capacity = size_before(message, {" of which ", " total capacity;"}),
                      .free = size_before(message, {" is free", " free;"}),
                      .allocated = size_before(message, {" is allocated by", " already allocated"}),
                      .reserved = size_before(message, {" reserved in total"}),
                      .allowed = size_before(message, {" allowed;"}),
                      .in_private_pools = size_before(message, {" allocated in private pools"}),
                      .own_process = size_after(message, "this process has")};
  if (const auto unused = size_before(message, {" is reserved by", " cached)"}); unused && failure.allocated)
    failure.reserved = *failure.allocated + *unused;
  for (auto rest = text_after(message, "Process "); !rest.empty(); rest = text_after(rest, "Process ")) {
    if (const auto size = size_after(rest, " has ")) failure.processes.push_back(*size);
  }
  while (const auto line = lines.next()) failure.messages += mentions(*line, "Tried to allocate") ? 1 : 0;
  return failure;
}

}  // namespace tierline
