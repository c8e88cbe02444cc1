#include "support/command_line.hpp"

#include <sstream>

#include "tierline/cli/run.hpp"
#include "tierline/engine/shell.hpp"

namespace tierline::test {

Reply ask(const std::string& line) {
  std::vector<std::string> words;
  for (const ShellCommand& command : split_commands(line)) {
    for (const ShellWord& word : command) words.push_back(word.text);
  }
  std::ostringstream out;
  std::ostringstream err;
  const int code = cli::run(words, {out, err});
  return {code, out.str(), err.str()};
}

Json ask_json(const std::string& line) {
  const Reply reply = ask(line + " --format json");
  if (reply.out.empty()) throw std::logic_error(line + ": " + reply.err);
  return Json::parse(reply.out);
}

}  // namespace tierline::test
