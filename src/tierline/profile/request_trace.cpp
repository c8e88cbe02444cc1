#include "tierline/profile/request_trace.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/profile/trace_clock.hpp"
#include "tierline/profile/trace_rows.hpp"

namespace tierline {
namespace {

constexpr Count mooncake_block_tokens = 512;

/// Gathers the requests of a trace, row by row.
class TraceBuilder {
 public:
  TraceBuilder(const std::string& name, const TraceRows& rows, const TraceHints& hints)
      : m_rows(&rows), m_hints(&hints), m_trace{name, rows.columns.format}, m_numbers(rows.separator) {}

  void add(const TraceRow& row) {
    if (std::ssize(m_trace.requests.list) + m_trace.failed == limits::requests) {
      throw InputError(fmt::format("the trace is over the limit of {} rows", display(limits::requests)),
                       "give a part of it");
    }
    const Seconds arrival = read_field(row, TraceField::time, [&](std::string_view text) {
      return m_clock.read(text, m_numbers, row.line);
    });
    const auto read_length = [&](std::string_view text) { return length_of(text, row.line); };
    Request request{arrival, read_field(row, TraceField::input, read_length),
                    read_field(row, TraceField::output, read_length)};
    if (tokens_of(request) > limits::tokens) {
      throw InputError(fmt::format("input and output come to {} tokens, over the limit of {}",
                                   display(tokens_of(request)), display(limits::tokens)),
                       "correct or remove the row");
    }
    if (request.input == 0 || request.output == 0) {
      ++m_trace.failed;
      m_trace.failed_input += request.input;
      m_trace.failed_output += request.output;
      return;
    }
    if (!row.hash_ids.empty()) add_blocks(request, row.hash_ids);
    m_trace.requests.list.push_back(request);
  }

  RequestTrace finish() && {
    if (m_trace.requests.list.empty()) {
      refuse_if(m_trace.failed == 0, m_trace.name + " has no requests",
                "give a trace with at least one row under its header");
      throw InputError(
          fmt::format("{} has only failed requests: {} with no input or no output", m_trace.name,
                      count_of(m_trace.failed, "row")),
          "check that the right columns are read, or name them with --trace-columns TIME,INPUT,OUTPUT");
    }
    note_rows();
    m_clock.settle(m_trace, m_rows->columns, m_hints->time_unit);
    note_blocks();
    return std::move(m_trace);
  }

 private:
  /// Like within(), but spells out the place only if there is an error.
  template <class Read>
  std::invoke_result_t<Read, std::string_view> read_field(const TraceRow& row, TraceField field,
                                                          const Read& read) {
    try {
      if (row.fields[field].empty()) throw InputError("there is no value", "give one, or remove the row");
      return read(row.fields[field]);
    } catch (const InputError& error) {
      throw error.at(printable(m_rows->columns.names[field]));
    }
  }

  std::int32_t length_of(std::string_view text, Count line) {
    const auto length = m_numbers.read(text, true, line);
    if (!length || *length < 0)
      throw InputError(in_quotes(text) + " is not a number of tokens",
                       "write a whole number, or 0 for a failed request");
    if (*length > Billionths{limits::tokens} * billionths_in_one) {
      throw InputError(
          fmt::format("{} is over the limit of {} tokens", in_quotes(text), display(limits::tokens)),
          "correct or remove the row");
    }
    return static_cast<std::int32_t>(static_cast<Count>(*length) / billionths_in_one);
  }

  void add_blocks(Request& request, std::span<const std::string> ids) {
    Requests& requests = m_trace.requests;
    const Count size = requests.block_tokens = m_hints->block_tokens.value_or(mooncake_block_tokens);
    const Count whole = request.input / size;
    // Too few ids may cover just the start of a prompt, but more likely show that an assumed size is wrong.
    const bool is_short = std::ssize(ids) < whole;
    if (std::ssize(ids) > ceil_div<Count>(request.input, size) || (is_short && !m_hints->block_tokens)) {
      throw InputError(
          fmt::format("hash_ids has {} for {}, which does not fit blocks of {}",
                      count_of(std::ssize(ids), "id"), count_of(request.input, "input token"), display(size)),
          "give the tokens in a block with --trace-block N");
    }
    if (is_short) ++m_partly_hashed;
    ids = ids.first(std::min(std::ssize(ids), whole));

    constexpr BlockId no_parent = std::numeric_limits<BlockId>::max();
    if (requests.blocks.size() + ids.size() >= no_parent) {
      throw InputError(fmt::format("the trace is over the limit of {} blocks", display(Count{no_parent} - 1)),
                       "give a part of it");
    }
    request.first_block = static_cast<std::uint32_t>(requests.blocks.size());
    request.blocks = static_cast<std::uint32_t>(ids.size());
    BlockId parent = no_parent;
    for (const std::string& id : ids) {
      std::string key(reinterpret_cast<const char*>(&parent), sizeof parent);
      key += id;
      parent =
          m_block_ids.try_emplace(std::move(key), static_cast<BlockId>(m_block_ids.size())).first->second;
      requests.blocks.push_back(parent);
    }
  }

  void note_rows() {
    if (m_trace.failed > 0) {
      m_trace.warnings.push_back(
          fmt::format("Left out as failed: {} with no input or no output.", count_of(m_trace.failed, "row")));
    }
    if (!m_rows->columns.is_published && m_hints->columns.empty()) {
      const auto& [time, input, output] = m_rows->columns.names.values;
      m_trace.assumptions.push_back(
          fmt::format("The time is {}, the input {} and the output {}; --trace-columns changes that.",
                      in_quotes(time), in_quotes(input), in_quotes(output)));
    }
    if (const auto sentence = m_numbers.assumption(m_trace.name)) m_trace.assumptions.push_back(*sentence);
  }

  void note_blocks() {
    const bool has_ids = m_trace.requests.block_tokens > 0;
    if (has_ids && !m_hints->block_tokens) {
      m_trace.assumptions.push_back(fmt::format(
          "Each of hash_ids stands for {} tokens; --trace-block changes that.", mooncake_block_tokens));
    }
    if (m_rows->has_unread_ids)
      m_trace.warnings.emplace_back("The column hash_ids is ignored: prefixes are read only from JSONL.");
    if (!has_ids && m_hints->block_tokens)
      m_trace.warnings.emplace_back("--trace-block has no effect, since no hash_ids were read.");
    if (m_partly_hashed > 0) {
      m_trace.warnings.push_back(
          fmt::format("In {}, hash_ids covers only the start of the prompt; the rest is not shared.",
                      count_of(m_partly_hashed, "row")));
    }
  }

  const TraceRows* m_rows;
  const TraceHints* m_hints;
  RequestTrace m_trace;
  TableNumbers m_numbers;
  TraceClock m_clock;
  std::unordered_map<std::string, BlockId>
      m_block_ids;  ///< by the bytes of the parent's id, then the hash id
  Count m_partly_hashed = 0;
};

void check_hints(const TraceHints& hints) {
  const auto is_blank = [](const std::string& name) { return trimmed(name).empty(); };
  refuse_if(
      !hints.columns.empty() && (hints.columns.size() != 3 || std::ranges::any_of(hints.columns, is_blank)),
      "--trace-columns needs three names", "give them as TIME,INPUT,OUTPUT");
  if (hints.block_tokens)
    within("--trace-block", [&] { return require_range(*hints.block_tokens, 1, limits::tokens); });
}

}  // namespace

RequestTrace read_request_trace(const std::filesystem::path& path, const TraceHints& hints) {
  check_hints(hints);
  LineReader lines(path);
  lines.drop_any_log_prefixes();
  return read_request_trace(lines, hints);
}

RequestTrace read_request_trace(LineReader& lines, const TraceHints& hints) {
  const TraceRows rows = open_trace_rows(lines, hints.columns);
  TraceBuilder builder(lines.name(), rows, hints);
  for (TraceRow row; rows.next(row);) {
    try {
      builder.add(row);
    } catch (const InputError& error) {
      throw error.at(fmt::format("{}:{}", lines.name(), row.line));
    }
  }
  return std::move(builder).finish();
}

}  // namespace tierline
