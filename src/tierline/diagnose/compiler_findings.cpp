#include "tierline/diagnose/compiler_findings.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/diagnose/kernel_findings.hpp"
#include "tierline/diagnose/kernel_names.hpp"

namespace tierline {

Diagnosis diagnose(const CompilerLog& log) {
  std::vector<const CompiledFunction*> functions;
  functions.reserve(log.functions.size());
  for (const CompiledFunction& function : log.functions) functions.push_back(&function);
  const auto spilled = [](const CompiledFunction* function) {
    return function->spill_stores + function->spill_loads;
  };
  std::ranges::stable_sort(functions, std::greater{}, spilled);
  Diagnosis diagnosis;
  Count spilling = 0;
  for (const CompiledFunction* function : functions) {
    const std::string place =
        short_name(function->name) + (function->architecture.empty() ? "" : " for " + function->architecture);
    constexpr const char* gain =
        "Unknown: these are bytes of code, however often it runs, and local memory is cached.";
    if (spilled(function).value > 0) {
      ++spilling;
      const Count registers = function->registers.value_or(most_thread_registers);
      diagnosis.findings.push_back(
          {Problem::spills,
           "Register spills in " + place,
           fmt::format("It stores {} bytes and loads {}{}.", function->spill_stores.value,
                       function->spill_loads.value,
                       function->registers ? fmt::format(", with {} registers", registers) : ""),
           registers < most_thread_registers
               ? "Something caps its registers: raise -maxrregcount, or allow fewer threads in "
                 "__launch_bounds__."
               : "Keep less live at once: a smaller tile, less unrolling, or a split kernel.",
           gain,
           {},
           function->name});
    } else if (function->stack.value > 0) {
      diagnosis.findings.push_back(
          {Problem::stack_arrays,
           "A stack frame, but no spill, in " + place,
           fmt::format("Its frame has {} bytes, and it spills none.", function->stack.value),
           "More registers will not help. Index arrays by constants, by unrolling their loops, and inline "
           "calls.",
           gain,
           {},
           function->name});
    }
  }
  diagnosis.headline = spilling == 0 ? "Nothing spills."
                                     : fmt::format("Registers spill in {} of {}.", spilling,
                                                   count_of(std::ssize(functions), "compiled function"));
  if (!diagnosis.findings.empty()) diagnosis.unknown.push_back({"what local memory costs", collect_counters});
  diagnosis.assumptions.emplace_back(
      "The log has neither the size of a block nor its dynamic shared memory. Occupancy is the best that any "
      "size gives, without any.");
  return diagnosis;
}

}  // namespace tierline
