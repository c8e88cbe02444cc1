#pragma once

#include <span>
#include <string>

namespace tierline::cli {

/// Whether these words ask for a probe, in a process that mpirun or srun started as one of several.
bool is_cluster_probe(std::span<const std::string> words);

/// Replaces this process with tierline-mpi, from the same folder. Throws InputError if it cannot.
[[noreturn]] void hand_over_to_mpi(char** argv);

}  // namespace tierline::cli
