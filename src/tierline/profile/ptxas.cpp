// What `ptxas -v` prints.
#include <cstdlib>
#include <map>
#include <memory>
#include <utility>

#include <cxxabi.h>

#include "tierline/core/text.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/profile/readers.hpp"

namespace tierline {
namespace {

/// Each reference to an earlier part of a name can double its length, and a pack can do more.
Count growth_of(std::string_view name) {
  Count growth = 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const std::size_t end = name.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", i);
    if ((name[i] == 'S' || name[i] == 'T') && end < std::min(i + 4, name.size()) && name[end] == '_')
      ++growth;
    if (name.substr(i).starts_with("Dp")) growth += 8;
  }
  return growth;
}

std::string demangled(std::string_view name) {
  // The demangler recurses, and has no limit of its own.
  constexpr std::size_t longest = 1000;
  constexpr Count most_growth = 20;
  std::string text(name);
  if (!name.starts_with("_Z") || name.size() > longest || growth_of(name) > most_growth) return text;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : text;
}

void add_warned(CompilerLog& log, const std::vector<CompiledFunction>& warned) {
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < log.functions.size(); ++i) {
    const auto place = places.try_emplace(log.functions[i].name, i).first;
    if (log.functions[i].spill_stores.value > 0) place->second = i;
  }
  for (const CompiledFunction& warning : warned) {
    const auto [place, is_new] = places.try_emplace(warning.name, log.functions.size());
    if (is_new) log.functions.push_back(warning);
    if (CompiledFunction& function = log.functions[place->second]; function.spill_stores.value == 0) {
      function.spill_stores = warning.spill_stores;
      function.spill_loads = warning.spill_loads;
    }
  }
}

Bytes bytes_before(std::string_view line, std::string_view marker) {
  return as_bytes(number_before(line, marker)).value_or(Bytes{});
}

}  // namespace

// A warning repeats the figures of the properties, so it counts only for a function that has none.
CompilerLog read_ptxas(LineReader& lines) {
  CompilerLog log;
  std::vector<CompiledFunction>& functions = log.functions;
  std::size_t kernel = 0;
  bool is_in_kernel = false;
  std::string architecture;
  std::vector<CompiledFunction> warned;
  while (const auto line = lines.next()) {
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
    } else if (const auto spilling = text_before(text_after(*line, "local memory in function '"), "'");
               !spilling.empty()) {
      warned.push_back({.name = demangled(spilling),
                        .spill_stores = bytes_before(*line, "bytes spill stores"),
                        .spill_loads = bytes_before(*line, "bytes spill loads")});
    } else if (const auto registers = as_count(number_after(*line, ": Used "));
               registers && !functions.empty()) {
      CompiledFunction& function = std::exchange(is_in_kernel, false) ? functions[kernel] : functions.back();
      function.registers = registers;
      function.barriers = as_count(number_before(*line, "barriers")).value_or(1);
      function.shared = bytes_before(*line, "bytes smem");
    }
  }
  add_warned(log, warned);
  return log;
}

}  // namespace tierline
