#include <limits>

#include "tierline/measure/harness.hpp"
#include "tierline/mpi/transport.hpp"

namespace tierline::mpi {
namespace {

class MpiTransport final : public Transport {
 public:
  void load(std::span<const float> input) override {
    m_input.assign(input.begin(), input.end());
    m_output.assign(input.size(), std::numeric_limits<float>::quiet_NaN());
  }

  [[nodiscard]] std::vector<float> output(int count) const override {
    return {m_output.begin(), m_output.begin() + count};
  }

  void send(int count, int to) override { MPI_Send(m_input.data(), count, MPI_FLOAT, to, 0, MPI_COMM_WORLD); }

  void receive(int count, int from) override {
    MPI_Recv(m_output.data(), count, MPI_FLOAT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  void collect(Collective::Kind kind, int part) override {
    using enum Collective::Kind;
    const float* const in = m_input.data();
    float* const out = m_output.data();
    switch (kind) {
      case all_reduce: MPI_Allreduce(in, out, part * m_ranks, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); break;
      case all_gather: MPI_Allgather(in, part, MPI_FLOAT, out, part, MPI_FLOAT, MPI_COMM_WORLD); break;
      case reduce_scatter: MPI_Reduce_scatter_block(in, out, part, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); break;
      case all_to_all: MPI_Alltoall(in, part, MPI_FLOAT, out, part, MPI_FLOAT, MPI_COMM_WORLD); break;
    }
  }

  Seconds time(const std::function<void()>& queue) override { return time_of(queue); }

 private:
  int m_ranks = Group().size();
  std::vector<float> m_input;
  std::vector<float> m_output;
};

}  // namespace

std::unique_ptr<Transport> mpi_transport() { return std::make_unique<MpiTransport>(); }

}  // namespace tierline::mpi
