#pragma once

#include <cerrno>
#include <exception>
#include <functional>
#include <new>
#include <ostream>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline::cli {

inline constexpr int exit_answered = 0;
inline constexpr int exit_gate_failed = 1;
inline constexpr int exit_bad_input = 2;
inline constexpr int exit_internal_error = 70;  ///< EX_SOFTWARE

/// A result that did not reach standard output must not end in success, unless its reader had seen enough.
inline void print(const std::string& text, std::ostream& out) {
  errno = 0;
  out << text << std::flush;
  refuse_if(!out && errno != EPIPE, "cannot write to standard output", "check that its disk has room");
}

/// What `program` returns; or, if it throws, the code for that, with the message written to `err`.
inline int exit_code_of(const std::function<int()>& program, std::ostream& err) {
  try {
    return program();
  } catch (const InputError& error) {
    err << "error: " << printable(error.what()) << '\n';
    return exit_bad_input;
  } catch (const std::bad_alloc&) {
    err << "error: there is not enough memory for this input; give less of it, or allow more memory\n";
    return exit_bad_input;
  } catch (const std::exception& error) {
    err << "internal error: " << printable(error.what()) << "; please report it with this command line\n";
    return exit_internal_error;
  }
}

}  // namespace tierline::cli
