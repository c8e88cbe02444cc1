#pragma once

#include <optional>
#include <vector>

#include "tierline/profile/device_trace.hpp"
#include "tierline/reconcile/landmarks.hpp"

namespace tierline {

/// What an activity is, before it is known where in the model it stands.
enum class KernelRole : std::uint8_t {
  lookup,
  product,
  attention,
  preparing,  ///< for the product after it
  finishing,  ///< the product or the attention before it
  streaming,
  collective,
  host_copy,
  foreign,
};

struct ProductSizes {
  Count rows = 0;
  Count outputs = 0;
  Count inputs = 0;
  Count matrices = 1;
};

struct AttentionSizes {
  Count sequences = 0;
  Count queries = 0;
  Count keys = 0;
};

/// A kernel that may be a landmark; or the kernels of one operator of PyTorch's.
struct Sighting {
  LandmarkKind kind = LandmarkKind::product;
  std::size_t first = 0;  ///< of the trace's activities
  std::size_t end = 0;
  std::optional<ProductSizes> product;
  std::optional<AttentionSizes> attention;
};

struct Sightings {
  std::vector<KernelRole> roles;  ///< of each activity of the trace's first device
  std::vector<Sighting> all;
};

/// Batched products as wide as one of the model's heads are taken for attention.
Sightings sightings_in(const DeviceTrace& trace, const Attention& attention);

}  // namespace tierline
