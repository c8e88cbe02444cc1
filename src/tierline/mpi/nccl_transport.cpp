#include "tierline/measure/tasks.hpp"
#include "tierline/mpi/transport.hpp"

#ifdef TIERLINE_HAS_NCCL

#include <algorithm>

#include <nccl.h>

#include "tierline/gpu/runtime.hpp"
#include "tierline/io/shared_library.hpp"

namespace tierline::mpi {
namespace {

struct NcclLibrary {
  SharedLibrary library{
      {"libnccl.so.2", "/usr/local/cuda/lib64/libnccl.so.2"},
      {"libnccl.so.2 could not be loaded", "install NCCL, or add its folder to LD_LIBRARY_PATH"}};
  TIERLINE_IMPORT(error_text, ncclGetErrorString);
  TIERLINE_IMPORT(new_id, ncclGetUniqueId);
  TIERLINE_IMPORT(join, ncclCommInitRank);
  TIERLINE_IMPORT(leave, ncclCommDestroy);
  TIERLINE_IMPORT(start_group, ncclGroupStart);
  TIERLINE_IMPORT(end_group, ncclGroupEnd);
  TIERLINE_IMPORT(send, ncclSend);
  TIERLINE_IMPORT(receive, ncclRecv);
  TIERLINE_IMPORT(all_reduce, ncclAllReduce);
  TIERLINE_IMPORT(all_gather, ncclAllGather);
  TIERLINE_IMPORT(reduce_scatter, ncclReduceScatter);
};

class NcclTransport final : public Transport {
 public:
  NcclTransport(NcclLibrary nccl, Bytes size) : m_nccl(std::move(nccl)), m_input(size), m_output(size) {
    ncclUniqueId id{};
    if (m_world.rank() == 0) require(m_nccl.new_id(&id));
    ncclComm_t joined = nullptr;
    require(m_nccl.join(&joined, m_world.size(), m_world.from_first(id), m_world.rank()));
    m_ranks.reset(joined, m_nccl.leave);
  }

  void load(std::span<const float> input) override {
    const Bytes size{static_cast<Count>(input.size_bytes())};
    gpu::copy(in(), input.data(), size);
    gpu::set_bytes(out(), 0xFF, size);
    gpu::finish();
  }

  [[nodiscard]] std::vector<float> output(int count) const override { return gpu::download(out(), count); }

  void send(int count, int to) override { send_from(in(), count, to); }
  void receive(int count, int from) override { receive_at(out(), count, from); }

  void collect(Collective::Kind kind, int part) override {
    using enum Collective::Kind;
    ncclComm_t ranks = m_ranks.get();
    const std::size_t length = part;
    switch (kind) {
      case all_reduce:
        require(
            m_nccl.all_reduce(in(), out(), length * m_size, ncclFloat, ncclSum, ranks, cudaStreamPerThread));
        break;
      case all_gather:
        require(m_nccl.all_gather(in(), out(), length, ncclFloat, ranks, cudaStreamPerThread));
        break;
      case reduce_scatter:
        require(m_nccl.reduce_scatter(in(), out(), length, ncclFloat, ncclSum, ranks, cudaStreamPerThread));
        break;
      case all_to_all:
        require(m_nccl.start_group());
        for (int peer = 0; peer < m_size; ++peer) {
          send_from(in() + (peer * length), part, peer);
          receive_at(out() + (peer * length), part, peer);
        }
        require(m_nccl.end_group());
    }
  }

  Seconds time(const std::function<void()>& queue) override { return gpu::time_on_device(queue); }

 private:
  [[nodiscard]] float* in() const { return m_input.as<float>(); }
  [[nodiscard]] float* out() const { return m_output.as<float>(); }

  void require(ncclResult_t result) const {
    if (result != ncclSuccess)
      throw InputError(std::string("NCCL failed: ") + m_nccl.error_text(result),
                       "run it with NCCL_DEBUG=WARN to see why");
  }

  void send_from(const float* values, int count, int to) const {
    require(m_nccl.send(values, count, ncclFloat, to, m_ranks.get(), cudaStreamPerThread));
  }

  void receive_at(float* values, int count, int from) const {
    require(m_nccl.receive(values, count, ncclFloat, from, m_ranks.get(), cudaStreamPerThread));
  }

  NcclLibrary m_nccl;
  Group m_world;
  int m_size = m_world.size();
  gpu::Buffer m_input;
  gpu::Buffer m_output;
  std::shared_ptr<ncclComm> m_ranks;
};

/// By its bus, since a launcher may show each rank its own GPU as number 0.
bool is_alone_on(int gpu) {
  const std::size_t own = std::hash<std::string>()(gpu::properties_of(gpu).bus_id);
  return std::ranges::count(Group().in_this_host().from_each(own), own) == 1;
}

}  // namespace

std::unique_ptr<Transport> nccl_transport(std::optional<int> gpu, Bytes size) {
  const Group world;
  if (!world.all(gpu.has_value()) || !gpu) throw Skipped("not every rank has a GPU");
  if (!world.all(is_alone_on(*gpu)))
    throw Skipped("NCCL needs a GPU for each rank, and some ranks share one");
  std::optional<NcclLibrary> nccl;
  std::string absence = "libnccl.so.2 could not be loaded on every rank";
  try {
    nccl.emplace();
  } catch (const InputError& error) {
    absence = error.what();
  }
  if (!world.all(nccl.has_value()) || !nccl) throw Skipped(absence);
  gpu::select(*gpu);
  return std::make_unique<NcclTransport>(*nccl, size);
}

}  // namespace tierline::mpi

#else

namespace tierline::mpi {

std::unique_ptr<Transport> nccl_transport(std::optional<int> /*gpu*/, Bytes /*size*/) {
  throw Skipped("this tierline was built without NCCL's header");
}

}  // namespace tierline::mpi

#endif
