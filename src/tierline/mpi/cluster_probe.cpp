#include "tierline/mpi/cluster_probe.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/cpu/survey.hpp"
#include "tierline/gpu/survey.hpp"
#include "tierline/mpi/messages.hpp"

namespace tierline::mpi {
namespace {

std::vector<std::string> texts_from_each(const Group& group, const std::string& own) {
  constexpr std::size_t longest = 255;
  std::array<char, longest + 1> letters{};
  own.copy(letters.data(), longest);
  std::vector<std::string> texts;
  for (const auto& other : group.from_each(letters)) texts.emplace_back(other.data());
  return texts;
}

std::string library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string_view whole = text.data();
  return std::string(trimmed(whole.substr(0, whole.find_first_of(",\n"))));
}

class ClusterProber {
 public:
  explicit ClusterProber(const cli::ProbeRequest& request) : m_request(request) {
    // Unless the user names one, the ranks of a host take its GPUs in turn.
    if (cli::choose_gpu(request) && !request.gpu) m_request.gpu = m_host.rank() % gpu::take_census().gpus;
    m_gpu = cli::choose_gpu(m_request);
    const Bytes wanted{Count{m_world.all(m_gpu.has_value()) ? 256 : 64} << (is_full() ? 20U : 17U)};
    // A rank holds two buffers, and two copies while it fills and checks them.
    m_largest = std::min(wanted, request.scope.memory ? scaled(*request.scope.memory, 0.25) : wanted);
    m_cluster.library = library_version();
  }

  Probe run(const Progress& progress) {
    Probe probe;
    gather_summaries(part_of(progress, 0, 0.2));
    if (m_world.rank() == 0) probe = cli::probe_machine(m_request, part_of(progress, 0.2, 0.7));
    if (probe.gpu) probe.gpu->gpus_in_host = std::max(probe.gpu->gpus_in_host, m_gpus_in_host);
    if (probe.cpu.units == 1 && !probe.cpu.limits.empty() && !m_request.scope.threads)
      probe.cpu.limits.emplace_back("mpirun --bind-to none, or srun --cpus-per-task, gives a rank more");
    m_world.rest();
    m_transport = mpi_transport();
    measure_links("MPI", *m_transport, part_of(progress, 0.7, 0.85));
    try {
      m_transport = nccl_transport(m_gpu, std::max(m_largest, least_buffer()));
      measure_links("NCCL", *m_transport, part_of(progress, 0.85, 1));
    } catch (const Skipped& reason) {
      m_cluster.checks.push_back({"NCCL", Check::Status::skipped, reason.what()});
    }
    progress("", 1);
    probe.cluster = m_cluster;
    return probe;
  }

 private:
  [[nodiscard]] bool is_full() const { return m_request.scope.depth == Depth::full; }
  [[nodiscard]] Bytes least_buffer() const { return element_size * m_world.size(); }

  /// Hosts work at once, and the ranks of a host take turns.
  void gather_summaries(const Progress& progress) {
    SurveyScope brief = m_request.scope;
    brief.depth = Depth::brief;
    Survey survey;
    for (int turn = 0; turn < m_host.size(); ++turn) {
      progress("every rank's own probe", static_cast<double>(turn) / m_host.size());
      if (turn == m_host.rank())
        survey = m_gpu ? gpu::survey(*m_gpu, brief, ignore_progress) : cpu::survey(brief, ignore_progress);
      m_host.rest();
    }
    m_world.rest();
    const std::vector<std::string> buses = texts_from_each(m_host, survey.bus_id);
    m_gpus_in_host = std::ssize(std::set(buses.begin(), buses.end()));
    const RankSummary own = summary_of(survey, cli::host_name());
    const auto hosts = texts_from_each(m_world, own.host);
    const auto processors = texts_from_each(m_world, own.processor);
    for (const RankFigures& figures : m_world.from_each<RankFigures>(own)) {
      const std::size_t rank = m_cluster.ranks.size();
      m_cluster.ranks.push_back({figures, hosts[rank], processors[rank]});
    }
  }

  [[nodiscard]] std::vector<Bytes> sizes_from(Bytes granule) const {
    return sizes_between(granule, std::max(m_largest, granule), is_full() ? 0.5 : 0.25, granule);
  }

  /// Rank 0 exchanges messages with each other rank in turn: of every size with the first in its own host and
  /// the first in another, and of the largest with the rest.
  void measure_messages(std::string_view library, Transport& transport) {
    std::array<bool, 2> is_traced{};
    for (int other = 1; other < m_world.size(); ++other) {
      const bool is_far = m_cluster.ranks[other].host != m_cluster.ranks.front().host;
      std::vector<Bytes> sizes = sizes_from(element_size);
      const bool traces = !std::exchange(is_traced[is_far ? 1 : 0], true);
      if (!traces) sizes = {sizes.back()};
      if (m_world.rank() == 0 || m_world.rank() == other) {
        const Curve curve = trace(
            Sweep::transfer, fmt::format("{} message {}", library, is_far ? "between hosts" : "in a host"),
            sizes, [&](Bytes size) { return time_message(transport, other, size, m_request.scope.effort); });
        m_cluster.ranks[other].from_first = payload_rate(curve.points.back());
        if (traces) m_cluster.curves.push_back(curve);
        if (traces && is_far) m_cluster.network = curve;
      }
      m_world.rest();
    }
  }

  /// Where a later library measures the same link, its figure replaces the earlier one's.
  void measure_links(std::string_view library, Transport& transport, const Progress& progress) {
    constexpr double steps = every<Collective::Kind>.size() + 1;
    double done = 0;
    const auto step = [&](std::string_view what, const std::function<void(const std::string&)>& work) {
      const std::string name = fmt::format("{} {}", library, what);
      progress(name, done++ / steps);
      work(name);
      m_cluster.checks.push_back({name});
    };
    step("messages", [&](const std::string&) { measure_messages(library, transport); });
    for (const Collective::Kind kind : every<Collective::Kind>) {
      step(name_of(kind), [&](const std::string& name) {
        m_cluster.curves.push_back(trace(Sweep::transfer, name, sizes_from(least_buffer()), [&](Bytes size) {
          return time_collective(transport, kind, size, m_request.scope.effort);
        }));
      });
    }
  }

  Group m_world;
  Group m_host = m_world.in_this_host();
  cli::ProbeRequest m_request;
  std::optional<int> m_gpu;
  Bytes m_largest;
  Count m_gpus_in_host = 0;  ///< that its ranks have between them, though each may be shown only its own
  /// A member, so that an error aborts before NCCL waits to be closed.
  std::unique_ptr<Transport> m_transport;
  Cluster m_cluster;
};

}  // namespace

Probe probe_cluster(const cli::ProbeRequest& request, const Progress& progress) {
  if (Group().size() == 1) {
    Probe probe = cli::probe_machine(request, progress);
    probe.cpu.limits.emplace_back(
        "MPI sees one rank, so no link was measured; under Slurm, try srun --mpi=pmix");
    return probe;
  }
  // Outside the guard, so that nothing that must be freed by all ranks is freed on the way to an abort.
  std::optional<ClusterProber> prober;
  Probe probe;
  or_abort([&] { probe = prober.emplace(request).run(progress); });
  return probe;
}

}  // namespace tierline::mpi
