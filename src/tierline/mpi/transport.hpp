#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tierline/mpi/group.hpp"
#include "tierline/program/program.hpp"

namespace tierline::mpi {

/// A library that moves floats between ranks, from an input buffer to an output buffer of its own.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Fills the start of the input with these, and as much of the output with NaNs.
  virtual void load(std::span<const float> input) = 0;
  [[nodiscard]] virtual std::vector<float> output(int count) const = 0;

  virtual void send(int count, int to) = 0;
  virtual void receive(int count, int from) = 0;
  /// Over all ranks. `part` is one rank's share of the whole buffer.
  virtual void collect(Collective::Kind kind, int part) = 0;

  /// Until the work that `queue` starts is complete on this rank.
  virtual Seconds time(const std::function<void()>& queue) = 0;
};

/// Between the hosts' memories.
std::unique_ptr<Transport> mpi_transport();

/// Between the GPUs' memories, with buffers of `size`. All ranks call it, and all throw Skipped unless each
/// has the library and a GPU to itself.
std::unique_ptr<Transport> nccl_transport(std::optional<int> gpu, Bytes size);

}  // namespace tierline::mpi
