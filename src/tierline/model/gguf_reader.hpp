#pragma once

#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "tierline/core/limits.hpp"
#include "tierline/model/gguf_architectures.hpp"
#include "tierline/model/gguf_header.hpp"

namespace tierline {

struct GgufWeight {
  Format format;
  Count columns = 0;
};

/// Each weight, by layer and kind. Of a layer's vectors, the first stands for all.
using GgufTypes = std::map<std::pair<Count, WeightKind>, GgufWeight>;

/// Hands out a header's keys and tensors. Each tensor is claimed with the shape that the Model gives it, so
/// one that is missing, of another shape or left over shows that the Model would be wrong.
class GgufReader {
 public:
  explicit GgufReader(const GgufHeader& header);

  [[nodiscard]] const GgufArchitecture& architecture() const { return *m_architecture; }
  [[nodiscard]] const GgufTypes& types() const { return m_types; }
  [[nodiscard]] Count layer() const { return m_layer; }

  /// From here on, tensor names and the entries of arrays are those of this layer.
  void enter(Count layer);

  // Keys are given without the architecture's name before them.
  [[nodiscard]] bool is_array(std::string_view key) const;
  [[nodiscard]] std::optional<Count> find_count(std::string_view key, Count most = limits::width) const;
  /// Throws InputError if it is absent or zero.
  [[nodiscard]] Count count(std::string_view key, Count most = limits::width) const;

  [[nodiscard]] bool has(std::string_view name) const;
  /// Throws InputError if it is absent.
  [[nodiscard]] const GgufTensor& tensor(std::string_view name) const;

  /// Claims NAME.weight for these kinds of weight: several if it holds them joined.
  void matrix(std::string_view name, std::initializer_list<Count> shape,
              std::initializer_list<WeightKind> kinds);
  /// Claims two tensors that are one weight, whose rows are as long as those of the second.
  void halves(std::string_view first, std::initializer_list<Count> first_shape, std::string_view second,
              std::initializer_list<Count> second_shape, WeightKind kind);
  /// Claims a small tensor, in any shape.
  void vector(std::string_view name, Count elements);
  bool optional_vector(std::string_view name, Count elements);
  /// Claims a tensor, if it is there, that takes room but is not a parameter.
  void buffer(std::string_view name);

  [[nodiscard]] bool claimed(std::string_view full_name) const { return m_claimed.contains(full_name); }

 private:
  [[nodiscard]] std::string full_key(std::string_view key) const;
  const GgufTensor& claim(std::string_view name, std::initializer_list<Count> shape);

  const GgufHeader* m_header;
  const GgufArchitecture* m_architecture;
  Count m_layer = 0;
  std::string m_prefix;
  std::set<std::string, std::less<>> m_claimed;
  GgufTypes m_types;
};

Count elements_of(const GgufTensor& tensor);

/// Reads the layer that `reader` has entered, and claims its tensors. `model` has all but its layers.
Layer read_gguf_layer(GgufReader& reader, const Model& model);

}  // namespace tierline
