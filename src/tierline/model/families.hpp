#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "tierline/model/config.hpp"
#include "tierline/model/model.hpp"

namespace tierline {

/// What a `model_type` means. Transformers keeps these facts in code, so the JSON does not state them.
struct Family {
  std::string_view model_type;
  /// The classes that are this family's text generator. Others of the same type have other tensors.
  std::vector<std::string_view> architectures;
  std::vector<LayerGroup> (*read_layers)(const Config&);
};

std::span<const Family> families();

}  // namespace tierline
