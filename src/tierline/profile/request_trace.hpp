#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tierline/io/lines.hpp"
#include "tierline/profile/requests.hpp"

namespace tierline {

/// What a trace does not say about itself. Whatever is empty is recognized, or else asked for.
struct TraceHints {
  std::vector<std::string> columns;   ///< from --trace-columns: the time, the input and the output
  std::optional<Seconds> time_unit;   ///< from --trace-unit, for times that are plain numbers
  std::optional<Count> block_tokens;  ///< from --trace-block: the tokens that each of `hash_ids` stands for
};

struct RequestTrace {
  std::string name;
  std::string format;  ///< "azure", "mooncake", "burstgpt", "csv" or "jsonl"
  Requests requests;
  Count failed = 0;        ///< rows without input or without output, which are left out
  Count failed_input = 0;  ///< the tokens of those
  Count failed_output = 0;
  std::vector<std::string> warnings;  ///< sentences, as on rows that were sorted or left out
  std::vector<std::string> assumptions;
};

/// Streams a CSV or JSONL file; "-" is standard input. Throws InputError that names a bad row by its line.
RequestTrace read_request_trace(const std::filesystem::path& path, const TraceHints& hints = {});
RequestTrace read_request_trace(LineReader& lines, const TraceHints& hints = {});

}  // namespace tierline
