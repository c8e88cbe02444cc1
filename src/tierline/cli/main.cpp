#include <csignal>
#include <string>
#include <vector>

#include "tierline/cli/launcher.hpp"
#include "tierline/cli/run.hpp"

int main(int argc, char** argv) {
  using namespace tierline::cli;
  // A closed pipe and a limit on the size of files are then errors of the write, which cleans up after
  // itself.
  for (const int signal : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(signal, SIG_IGN));
  const std::vector<std::string> words(argv + 1, argv + argc);
  const Console console = standard_console();
  if (is_cluster_probe(words)) return exit_code_of([&]() -> int { hand_over_to_mpi(argv); }, console.err);
  return run(words, console);
}
