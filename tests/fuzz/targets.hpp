#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tierline::test {

/// Hands bytes to the commands that read such input, as a user would. It writes to the working directory.
struct FuzzTarget {
  std::string name;  ///< also of its folders under seeds/ and findings/
  /// Whether any command answered. An InputError counts as none; any other exception is a finding.
  std::function<bool(std::string_view bytes)> run;
};

const std::vector<FuzzTarget>& fuzz_targets();

}  // namespace tierline::test
