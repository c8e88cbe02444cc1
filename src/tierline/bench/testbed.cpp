#include "tierline/bench/testbed.hpp"

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/model/ggml_types.hpp"

namespace tierline::bench {

std::optional<kernels::Type> type_of(const Format& format) {
  constexpr EnumMap<kernels::Type, Format> formats{{formats::fp32, formats::bf16, formats::fp16,
                                                    formats::int8, ggml::q8_0, ggml::q4_0, ggml::q6_k,
                                                    formats::q8_1}};
  for (const kernels::Type type : every<kernels::Type>) {
    if (formats[type] == format) return type;
  }
  return std::nullopt;
}

Bytes cache_size(const Machine& machine) {
  Bytes size;
  for (const Resource resource : every<Resource>) {
    if (is_shared_cache(machine, resource)) size += capacity(machine, resource).value_or(Bytes{});
  }
  return size;
}

Resource tile_boundary(const Machine& machine) {
  for (const Resource resource : {Resource::l2, Resource::llc}) {
    if (machine.tiers[resource]) return resource;
  }
  return Resource::memory;
}

void require_room(const kernels::Device& device, std::string_view what, Bytes needed,
                  const std::string& remedy) {
  // The rest is for the kernels' own buffers, the padding of pages, and the system.
  const Bytes usable = scaled(device.free_memory(), 0.95);
  refuse_if(needed > usable,
            fmt::format("{} needs {} of memory, and the {} can spare {}", what, display(needed),
                        device.traits().is_gpu ? "GPU" : "host", display(usable)),
            remedy);
}

}  // namespace tierline::bench
