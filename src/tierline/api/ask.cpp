#include <sstream>

#include <tierline/tierline.hpp>

#include "tierline/cli/run.hpp"

namespace tierline {

Reply ask(const std::vector<std::string>& words) {
  std::ostringstream output;
  std::ostringstream messages;
  const int exit_code = cli::run(words, {output, messages});
  return {exit_code, std::move(output).str(), std::move(messages).str()};
}

}  // namespace tierline
