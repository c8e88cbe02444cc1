#include "tierline/cli/launcher.hpp"

#include <cerrno>
#include <filesystem>

#include <fmt/core.h>
#include <unistd.h>

#include "tierline/core/error.hpp"
#include "tierline/io/environment.hpp"

namespace tierline::cli {

bool is_cluster_probe(std::span<const std::string> words) {
  // Open MPI, MPICH and its kin, and a step of Slurm. A batch script that has not called srun has none of
  // them.
  const auto ranks = environment({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
  return !words.empty() && words.front() == "probe" && ranks.value_or("1") != "1";
}

void hand_over_to_mpi(char** argv) {
  std::error_code ignored;
  const auto program =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("tierline-mpi");
  execv(program.c_str(), argv);
  throw InputError(fmt::format("a probe of several ranks needs {}: {}", program.string(),
                               std::generic_category().message(errno)),
                   "install MPI's headers (libopenmpi-dev on Debian and Ubuntu), and build again");
}

}  // namespace tierline::cli
