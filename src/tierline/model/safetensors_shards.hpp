#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "tierline/io/source.hpp"
#include "tierline/model/safetensors_header.hpp"

/// Which safetensors files of a folder make up its checkpoint. A missing one throws InputError.
namespace tierline {

/// Visits each tensor once, and checks the shards against each other and the index. False if there are none.
bool visit_distinct_tensors(const Folder& folder, const std::function<void(const SafetensorsEntry&)>& visit);

/// Visits every entry of every shard, with the file that holds it.
void visit_stored_tensors(const Folder& folder,
                          const std::function<void(const ByteSource&, const SafetensorsEntry&)>& visit);

}  // namespace tierline
