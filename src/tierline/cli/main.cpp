#include <string>
#include <vector>

#include "tierline/cli/launcher.hpp"
#include "tierline/cli/run.hpp"

int main(int argc, char** argv) {
  using namespace tierline::cli;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const Console console = standard_console();
  if (is_cluster_probe(words)) return exit_code_of([&]() -> int { hand_over_to_mpi(argv); }, console.err);
  return run(words, console);
}
