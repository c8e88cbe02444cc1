#pragma once

#include <map>
#include <string>
#include <vector>

#include "tierline/cli/command.hpp"
#include "tierline/cli/loaders.hpp"

namespace tierline::cli {

/// The fields of a page's URL.
using PageState = std::map<std::string, std::string>;

/// What `tierline ui` serves. It reads the user's files once, as it is made; a page can name only those, the
/// presets and the built-in devices. Any thread may use it.
class Explorer {
 public:
  Explorer(const std::vector<std::string>& models, const std::vector<std::string>& devices,
           const std::string& calibration);

  /// Without a state, the examples.
  std::string page(const PageState& state);
  /// The part of that which changes with the form. Bad input is part of it.
  std::string answer(const PageState& state);

 private:
  struct Control {
    std::string key;
    std::string label;
    std::vector<std::string> choices;  ///< empty for a number
    std::string usual;
  };

  [[nodiscard]] std::string form(const PageState& state) const;
  [[nodiscard]] Arguments arguments_of(const PageState& state) const;

  std::vector<Control> m_controls;
  std::string m_calibration;
  Loaders m_loaders;
};

}  // namespace tierline::cli
