#pragma once

#include <cstdint>
#include <vector>

#include "tierline/core/integer.hpp"
#include "tierline/core/names.hpp"

namespace tierline {

/// Which pipeline stages get a layer more, where the layers do not divide.
enum class Dealing : std::uint8_t {
  before_last,  ///< spares the ends, which also hold the embedding and the head
  first,
  last,
  with_head,  ///< the head counts as one more layer, and each goes where its place in the stack falls
};
constexpr auto names_of(Dealing /*tag*/) { return make_names("before-last", "first", "last", "with-head"); }

/// The layers of each stage.
std::vector<Count> deal_layers(Count layers, Count stages, Dealing dealing = Dealing::before_last);

}  // namespace tierline
