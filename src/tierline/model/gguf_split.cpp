#include "tierline/model/gguf_split.hpp"

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace gguf_split {
namespace {

constexpr Count most_parts = 65'535;  // split.count has 16 bits
constexpr const char* mixed_up = "the parts are from different sets: download them again";

struct Part {
  std::string place;
  GgufHeader header;
  Count index = 0;
  Count parts = 0;  ///< zero or one in a file that is whole
};

Part read_part(const ByteSource& source) {
  Part part{source.name, read_gguf_header(source)};
  within(source.name, [&] {
    part.index = gguf_count(part.header, "split.no", most_parts).value_or(0);
    part.parts = gguf_count(part.header, "split.count", most_parts).value_or(0);
  });
  return part;
}

/// split.no counts from 0, and file names from 1.
std::string suffix_of(Count index, Count parts) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, parts);
}

Part read_sibling(const Folder& folder, const std::string& stem, Count index, Count parts) {
  const std::string file = stem + suffix_of(index, parts);
  const auto source = folder.open(file);
  if (!source) {
    throw InputError(
        fmt::format("{}: shard {} of {} is missing: {}", folder.name, index + 1, parts, printable(file)),
        "put all the parts in one folder");
  }
  Part part = read_part(*source);
  if (part.index != index || part.parts != parts) {
    throw InputError(fmt::format("{}: split.no and split.count make it part {} of {}", part.place,
                                 part.index + 1, part.parts),
                     mixed_up);
  }
  return part;
}

void add_tensors(GgufHeader& whole, Part part) {
  whole.tensors.merge(part.header.tensors);
  if (!part.header.tensors.empty()) {
    throw InputError(fmt::format("{}: tensor {} is in an earlier part too", part.place,
                                 in_quotes(part.header.tensors.begin()->first)),
                     mixed_up);
  }
  if (std::ssize(whole.tensors) > limits::tensors) {
    throw InputError(
        fmt::format("{}: the set is over the limit of {} tensors", part.place, display(limits::tensors)),
        "check that these are the right files");
  }
}

/// The first part, which has the metadata, with the tensors of them all.
Part join_parts(const Folder& folder, const std::string& stem, Part given) {
  const Count parts = given.parts;
  const Count opened = given.index;
  const auto read = [&](Count index) {
    return index == opened ? std::move(given) : read_sibling(folder, stem, index, parts);
  };
  Part first = read(0);
  for (Count index = 1; index < parts; ++index) add_tensors(first.header, read(index));
  within(first.place, [&] {
    const auto total = gguf_count(first.header, "split.tensors.count", limits::tensors);
    if (!total || *total == std::ssize(first.header.tensors)) return;
    throw InputError(
        fmt::format("split.tensors.count is {}, but the parts hold {}", *total, first.header.tensors.size()),
        mixed_up);
  });
  return first;
}

}  // namespace
}  // namespace gguf_split

GgufSet read_gguf_set(const Folder& folder, const std::string& file) {
  const auto source = folder.open(file);
  if (!source)
    throw InputError(fmt::format("{}: there is no file {}", folder.name, printable(file)), "check its name");
  gguf_split::Part part = gguf_split::read_part(*source);
  const std::string suffix = gguf_split::suffix_of(part.index, part.parts);
  std::string stem = file;
  if (file.ends_with(suffix)) {
    stem.resize(file.size() - suffix.size());
  } else if (lower_case(file).ends_with(".gguf")) {
    stem.resize(file.rfind('.'));
  }
  if (part.parts > 1) {
    if (!file.ends_with(suffix) || part.index >= part.parts) {
      throw InputError(fmt::format("{}: it is shard {} of {}, but the others cannot be found by its name",
                                   source->name, part.index + 1, part.parts),
                       fmt::format("give the parts their original names, which end like {}",
                                   gguf_split::suffix_of(0, part.parts)));
    }
    part = gguf_split::join_parts(folder, stem, std::move(part));
  }
  return {stem.substr(stem.rfind('/') + 1), std::move(part.place), std::move(part.header)};
}

}  // namespace tierline
