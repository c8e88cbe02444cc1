// The three wordings of PyTorch's message.
#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/profile/readers.hpp"

namespace tierline {
namespace {

// A terminal may have wrapped the message anywhere, even within a number. So it is read without its spaces.

constexpr std::string_view figure_letters = "0123456789.,";

std::string without_spaces(std::string_view text) {
  std::string letters(text);
  std::erase_if(letters, [](char letter) { return letter == ' ' || letter == '\t'; });
  return letters;
}

std::optional<Bytes> size_at(std::string_view text) {
  const std::size_t unit = std::min(text.find_first_not_of(figure_letters), text.size());
  return printed_size(text.substr(0, unit), text.substr(unit, 4));
}

std::optional<Bytes> size_after(std::string_view message, std::string_view marker) {
  return size_at(text_after(message, without_spaces(marker)));
}

std::optional<Bytes> size_before(std::string_view message, Markers markers) {
  constexpr std::size_t longest_unit = 5;
  for (const std::string_view marker : markers) {
    const std::string_view text = text_before(message, without_spaces(marker));
    const std::size_t last = text.find_last_of(figure_letters);
    if (last == std::string_view::npos || text.size() - last > longest_unit + 1) continue;
    const std::size_t first = text.find_first_not_of(".,", text.find_last_not_of(figure_letters, last) + 1);
    if (const auto size = size_at(text.substr(std::min(first, last)))) return size;
  }
  return std::nullopt;
}

std::string whole_message(LineReader& lines) {
  constexpr int most_lines = 16;
  constexpr std::size_t longest = 8192;
  std::string message;
  for (int count = 0; count < most_lines; ++count) {
    const auto line = lines.next();
    if (!line) break;
    if (mentions(message, "Triedtoallocate") && mentions(*line, "Tried to allocate")) {
      lines.put_back();
      break;
    }
    const std::size_t start = count == 0 ? line->find("Tried") : 0;
    message += without_spaces(line->substr(std::min(start, line->size()), longest));
    if (mentions_any(message, {"butunallocated", "cached)", "byPyTorch)"})) break;
  }
  return message;
}

}  // namespace

bool starts_out_of_memory(std::string_view line) {
  return mentions(line, " out of memory. Tried") || trimmed(line).starts_with("Tried to allocate ");
}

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
  for (auto rest = text_after(message, "Process"); !rest.empty(); rest = text_after(rest, "Process")) {
    if (const auto size = size_after(rest, " has ")) failure.processes.push_back(*size);
  }
  while (const auto line = lines.next()) failure.messages += mentions(*line, "Tried to allocate") ? 1 : 0;
  return failure;
}

}  // namespace tierline
