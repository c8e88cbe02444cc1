#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tierline/program/program.hpp"

namespace tierline {

/// What can be told from a kernel's name in any engine. The rest is found by where it stands between these.
enum class LandmarkKind : std::uint8_t { lookup, product, attention };

/// Where in a step an operator stands.
enum class Region : std::uint8_t { front, layers, back };

/// An operator of the ledger that is such a kernel.
struct Landmark {
  LandmarkKind kind = LandmarkKind::product;
  std::vector<std::string> names;  ///< naive attention is several operators
  Region region = Region::layers;
  std::size_t block_first = 0;  ///< the landmarks of its block
  std::size_t block_end = 0;
  std::size_t siblings_first = 0;  ///< the products with the same input, which one kernel may do together
  std::size_t siblings_end = 0;
  Count outputs = 0;  ///< the sides of a product's weight
  Count inputs = 0;
  bool is_expert = false;
  bool is_in_mixture = false;  ///< a router or any expert, which engines run in any order
  bool is_head = false;
  std::vector<const Operator*> before;  ///< since the landmark before it in its block
  std::vector<const Operator*> after;   ///< until the next
};

/// In order. They point into `program`.
std::vector<Landmark> landmarks_of(const Program& program);

}  // namespace tierline
