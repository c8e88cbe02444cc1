#pragma once

#include <optional>

#include "tierline/core/format.hpp"
#include "tierline/kernels/device.hpp"
#include "tierline/machine/machine.hpp"

/// Runs real kernels on what the ledger prices.
namespace tierline::bench {

/// A processor, and the description that its floors come from.
struct Testbed {
  kernels::Device& device;
  Machine machine;
};

/// Nothing if no kernel takes it.
std::optional<kernels::Type> type_of(const Format& format);

/// The caches that outlive a kernel, as far as their sizes are known.
Bytes cache_size(const Machine& machine);

/// The boundary that a schedule's block tiles are loaded across: the first with no cache inside it.
Resource tile_boundary(const Machine& machine);

/// Throws InputError, with `remedy`, unless that much memory is free.
void require_room(const kernels::Device& device, std::string_view what, Bytes needed,
                  const std::string& remedy);

}  // namespace tierline::bench
