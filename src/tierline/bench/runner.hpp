#pragma once

#include <map>
#include <span>
#include <vector>

#include "tierline/bench/checkpoint_weights.hpp"
#include "tierline/bench/stages.hpp"
#include "tierline/core/progress.hpp"
#include "tierline/kernels/arena.hpp"
#include "tierline/model/model.hpp"

namespace tierline::bench {

/// One launch of a step, and the stage that it belongs to.
struct Call {
  std::size_t stage = 0;
  Count layer = 0;
  kernels::Launch launch;
};

/// What a Runner makes room for.
struct Room {
  Count sequences = 1;
  Count prompt = 1;   ///< the most new tokens of each in a step
  Count context = 1;  ///< and in all
};

/// A Program's tensors on a device, and the launches that take them through a step. Each tensor has the shape
/// and the format that is priced. A cache has room for the whole context, even under a window.
class Runner {
 public:
  /// Without a `checkpoint`, the weights are random. Throws InputError for what the kernels cannot run, and
  /// before it takes any memory if there is too little.
  Runner(kernels::Device& device, const Model& model, const Program& program, const Room& room,
         const CheckpointWeights* checkpoint, const Progress& progress);

  [[nodiscard]] const std::vector<Stage>& stages() const { return m_stages; }
  [[nodiscard]] Bytes memory() const { return m_arena.size(); }

  /// What a step stores, although the Program has it stay in a kernel.
  [[nodiscard]] Bytes unfused_bytes(const SequenceGroup& group) const;

  /// Where the next step takes its tokens from, sequence by sequence.
  [[nodiscard]] std::span<std::int32_t> token_ids() const;
  /// Of the last step: a row for each sequence.
  [[nodiscard]] kernels::ConstMatrix logits() const;

  /// With the schedules of `scheduled`, a copy of the Program; without one, with the device's own.
  [[nodiscard]] std::vector<Call> calls(const SequenceGroup& group, const Program* scheduled) const;

 private:
  struct Binding;

  /// A run of the stages of one block.
  struct Pass {
    std::uint32_t block = 0;
    Count layer = 0;
  };

  /// Weights and caches, of which each layer has its own.
  static bool is_lasting(const Tensor& tensor) { return tensor.lifetime >= Lifetime::request; }

  void order_passes(const Model& model);
  [[nodiscard]] std::vector<Pass> passes_of(const Tensor& tensor) const;
  [[nodiscard]] std::optional<Count> layer_of(const Pass& pass) const;
  [[nodiscard]] bool is_stored(TensorId id) const;
  [[nodiscard]] Bytes size_of(const Tensor& tensor) const;
  [[nodiscard]] Step largest_step() const { return prefill_step(m_room.sequences, m_room.prompt); }
  kernels::Matrix make(TensorId id, Count layer, const CheckpointWeights* checkpoint);
  void make_rotations(const ModelConstants& constants);

  kernels::Device& m_device;
  Program m_program;
  Room m_room;
  std::vector<Stage> m_stages;
  std::vector<Pass> m_passes;
  Count m_head_dim = 0;
  float m_epsilon = 0;
  kernels::Arena m_arena{m_device};
  /// By tensor and layer. What all layers share stands under layer 0.
  std::map<std::pair<TensorId, Count>, kernels::Matrix> m_matrices;
  kernels::Matrix m_rotations;
  std::map<TensorId, kernels::Matrix> m_quantized;  ///< for each product that converts its own input
  std::shared_ptr<void> m_host_ids;
};

}  // namespace tierline::bench
