#include "tierline/mpi/group.hpp"

#include <array>
#include <chrono>
#include <iostream>
#include <thread>

#include <fmt/core.h>

#include "tierline/cli/exit_code.hpp"
#include "tierline/cli/probe_command.hpp"

namespace tierline::mpi {

Group::Group(MPI_Comm owned)
    : m_handle(new MPI_Comm(owned), [](MPI_Comm* handle) {
        MPI_Comm_free(handle);
        delete handle;
      }) {}

int Group::rank() const {
  int rank = 0;
  MPI_Comm_rank(handle(), &rank);
  return rank;
}

int Group::size() const {
  int size = 0;
  MPI_Comm_size(handle(), &size);
  return size;
}

Group Group::in_this_host() const {
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(handle(), MPI_COMM_TYPE_SHARED, rank(), MPI_INFO_NULL, &host);
  return Group(host);
}

Group Group::pair_with(int other) const {
  const std::array members{0, other};
  MPI_Group whole = MPI_GROUP_NULL;
  MPI_Group two = MPI_GROUP_NULL;
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_group(handle(), &whole);
  MPI_Group_incl(whole, 2, members.data(), &two);
  MPI_Comm_create_group(handle(), two, 0, &pair);
  MPI_Group_free(&two);
  MPI_Group_free(&whole);
  return Group(pair);
}

void Group::rest() const {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(handle(), &request);
  for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && is_done == 0;)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

double Group::largest(double own) const {
  double result = 0;
  MPI_Allreduce(&own, &result, 1, MPI_DOUBLE, MPI_MAX, handle());
  return result;
}

void or_abort(const std::function<void()>& work) {
  const auto program = [&] {
    within(fmt::format("rank {} on {}", Group().rank(), cli::host_name()), work);
    return cli::exit_answered;
  };
  if (const int code = cli::exit_code_of(program, std::cerr); code != cli::exit_answered)
    MPI_Abort(MPI_COMM_WORLD, code);
}

}  // namespace tierline::mpi
