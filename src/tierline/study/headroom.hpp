#pragma once

#include "tierline/study/capacity.hpp"

namespace tierline {

/// From the common guess at a device's load to its weights and caches at the peak. They add up to those.
struct Growth {
  Bytes even_share;  ///< one replica's weights and its prompts' caches, over its devices
  Bytes uneven;      ///< copies, and the busiest device's larger part
  Bytes offloaded;   ///< negative: an even share of what the host keeps instead
  Bytes kv_growth;   ///< from the prompts to the last token
  Bytes burst;
  Bytes failed_hosts;
};

Growth growth_for(const Setup& setup, const Deployment& deployment, const Capacity& capacity);

}  // namespace tierline
