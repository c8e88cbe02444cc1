#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#include <mpi.h>

/// MPI's default on any error is to end the whole job with a message, so its calls need no checks of ours.
namespace tierline::mpi {

/// Ranks that act together. Every member must make the same calls, in the same order.
class Group {
 public:
  /// All the ranks of the job.
  Group() = default;

  [[nodiscard]] MPI_Comm handle() const { return m_handle ? *m_handle : MPI_COMM_WORLD; }
  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;

  /// The members that share memory with this one.
  [[nodiscard]] Group in_this_host() const;
  /// Of the first member and `other`. Only those two call it.
  [[nodiscard]] Group pair_with(int other) const;

  /// A barrier that sleeps, where MPI's own would spin and disturb whoever is still measuring.
  void rest() const;
  [[nodiscard]] double largest(double own) const;
  [[nodiscard]] bool all(bool own) const { return largest(own ? 0 : 1) == 0; }

  template <class Plain>
    requires std::is_trivially_copyable_v<Plain>
  [[nodiscard]] Plain from_first(Plain value) const {
    MPI_Bcast(&value, sizeof(Plain), MPI_BYTE, 0, handle());
    return value;
  }

  template <class Plain>
    requires std::is_trivially_copyable_v<Plain>
  [[nodiscard]] std::vector<Plain> from_each(const Plain& own) const {
    std::vector<Plain> values(size());
    MPI_Allgather(&own, sizeof(Plain), MPI_BYTE, values.data(), sizeof(Plain), MPI_BYTE, handle());
    return values;
  }

 private:
  explicit Group(MPI_Comm owned);

  std::shared_ptr<MPI_Comm> m_handle;
};

/// If `work` throws, ends the whole job with its message: the other ranks would wait for this one for ever.
void or_abort(const std::function<void()>& work);

}  // namespace tierline::mpi
