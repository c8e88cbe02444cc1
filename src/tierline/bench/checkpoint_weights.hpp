#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "tierline/kernels/device.hpp"
#include "tierline/model/checkpoint.hpp"
#include "tierline/model/constants.hpp"
#include "tierline/program/program.hpp"

namespace tierline::bench {

/// The numbers of a safetensors checkpoint, under the names that transformers gives them.
class CheckpointWeights {
 public:
  explicit CheckpointWeights(const std::filesystem::path& folder);

  [[nodiscard]] ModelConstants constants(Count head_dim) const;

  /// Throws InputError unless it has that weight of a Program, in that shape and in a float type. A weight
  /// outside the layers has no `layer`.
  [[nodiscard]] const StoredTensor& find(const Tensor& weight, std::optional<Count> layer) const;

 private:
  std::string m_name;
  Document m_config;
  std::map<std::string, StoredTensor> m_tensors;
};

/// A few rows at a time, in the type of `to`.
void upload(const StoredTensor& stored, const kernels::Matrix& to, kernels::Device& device);

}  // namespace tierline::bench
