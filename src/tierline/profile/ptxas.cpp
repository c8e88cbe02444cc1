// What `ptxas -v` prints.
#include <cstdlib>
#include <memory>
#include <utility>

#include <cxxabi.h>

#include "tierline/core/text.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/profile/readers.hpp"

namespace tierline {
namespace {

std::string demangled(std::string_view name) {
  // The demangler recurses, and can take time that is exponential in a name's length.
  constexpr std::size_t longest = 1000;
  std::string text(name);
  if (!name.starts_with("_Z") || name.size() > longest) return text;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : text;
}

Bytes bytes_before(std::string_view line, std::string_view marker) {
  return as_bytes(number_before(line, marker)).value_or(Bytes{});
}

}  // namespace

// A warning repeats the figures of the properties, so it is not read.
CompilerLog read_ptxas(LineReader& lines) {
  CompilerLog log;
  std::vector<CompiledFunction>& functions = log.functions;
  std::size_t kernel = 0;
  bool is_in_kernel = false;
  std::string architecture;
  while (const auto line = next_plain_line(lines)) {
    if (const std::string_view entry = text_after(*line, "Compiling entry function '"); !entry.empty()) {
      kernel = functions.size();
      is_in_kernel = true;
      architecture = text_before(text_after(entry, "' for '"), "'");
      functions.push_back({demangled(entry.substr(0, entry.rfind("' for '"))), architecture});
    } else if (const std::string_view name = trimmed(text_after(*line, "Function properties for "));
               !name.empty()) {
      if (!is_in_kernel || functions.back().name != demangled(name))
        functions.push_back({demangled(name), architecture});
    } else if (mentions(*line, "bytes stack frame,") && !functions.empty()) {
      functions.back().stack = bytes_before(*line, "bytes stack frame");
      functions.back().spill_stores = bytes_before(*line, "bytes spill stores");
      functions.back().spill_loads = bytes_before(*line, "bytes spill loads");
    } else if (const auto registers = as_count(number_after(*line, ": Used "));
               registers && !functions.empty()) {
      CompiledFunction& function = std::exchange(is_in_kernel, false) ? functions[kernel] : functions.back();
      function.registers = registers;
      function.barriers = as_count(number_before(*line, "barriers")).value_or(1);
      function.shared = bytes_before(*line, "bytes smem");
    }
  }
  return log;
}

}  // namespace tierline
