// tierline-mpi: what `tierline probe` becomes under mpirun or srun. Rank 0 reads the command line and
// reports.
#include <string>
#include <vector>

#include "tierline/cli/run.hpp"
#include "tierline/mpi/cluster_probe.hpp"
#include "tierline/mpi/group.hpp"

namespace tierline::mpi {
namespace {

/// What rank 0 sends the others. It is empty if the command line asked for help, or was wrong.
using Order = std::optional<cli::ProbeRequest>;

int lead(std::span<const std::string> words) {
  cli::Console console = cli::standard_console();
  console.colour = false;  // mpirun shows rank 0 a terminal, wherever its own output goes
  bool has_ordered = false;
  const int code = cli::run(words, console, [&](const cli::ProbeRequest& request, const Progress& progress) {
    has_ordered = Group().from_first<Order>(request).has_value();
    return probe_cluster(request, progress);
  });
  if (!has_ordered) static_cast<void>(Group().from_first(Order()));
  return code;
}

int follow() {
  if (const Order order = Group().from_first(Order())) probe_cluster(*order, ignore_progress);
  return cli::exit_answered;
}

}  // namespace
}  // namespace tierline::mpi

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const std::vector<std::string> words(argv + 1, argv + argc);
  const int code = tierline::mpi::Group().rank() == 0 ? tierline::mpi::lead(words) : tierline::mpi::follow();
  MPI_Finalize();
  return code;
}
