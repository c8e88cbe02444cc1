#pragma once

#include <initializer_list>
#include <string>

#include <dlfcn.h>

#include "tierline/core/error.hpp"

namespace tierline {

/// A library that is loaded when it is first needed, so that the program starts without it. It stays loaded.
class SharedLibrary {
 public:
  /// Takes the first of `files` that loads. Throws `absence` if none does, or later if it lacks a function.
  SharedLibrary(std::initializer_list<std::string> files, const InputError& absence)
      : m_cause(absence.cause()), m_remedy(absence.remedy()) {
    for (const std::string& file : files) {
      m_handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (m_handle != nullptr) return;
    }
    throw InputError(m_cause, m_remedy);
  }

  template <class Function>
  [[nodiscard]] Function* function(const char* name) const {
    void* address = dlsym(m_handle, name);
    if (address == nullptr) throw InputError(m_cause, m_remedy);
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* m_handle = nullptr;
  std::string m_cause;
  std::string m_remedy;
};

/// Declares a member `name` that points to the function `symbol` of the member `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name that is being declared.
#define TIERLINE_IMPORT(name, symbol) decltype(&symbol) name = library.function<decltype(symbol)>(#symbol)

}  // namespace tierline
