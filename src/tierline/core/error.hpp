#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace tierline {

/// Input that cannot be answered. The cause names the file, the field and what was found there; the remedy
/// says what to do instead. A deployment that does not fit is a result, never an error.
class InputError : public std::runtime_error {
 public:
  InputError(std::string cause, std::string remedy)
      : std::runtime_error(cause + "; " + remedy), m_cause(std::move(cause)), m_remedy(std::move(remedy)) {}

  [[nodiscard]] const std::string& cause() const { return m_cause; }
  [[nodiscard]] const std::string& remedy() const { return m_remedy; }

  /// The same error, with where it was found before its cause.
  [[nodiscard]] InputError at(const std::string& place) const { return {place + ": " + m_cause, m_remedy}; }

 private:
  std::string m_cause;
  std::string m_remedy;
};

inline void refuse_if(bool is_wrong, const std::string& cause, const std::string& remedy) {
  if (is_wrong) throw InputError(cause, remedy);
}

/// Calls `action`, and puts `place` before the cause of any InputError that it throws.
template <class Action>
auto within(const std::string& place, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw error.at(place);
  }
}

}  // namespace tierline
