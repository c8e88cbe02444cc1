#include "tierline/model/gguf_reader.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "tierline/core/error.hpp"
#include "tierline/model/ggml_types.hpp"

namespace tierline {
namespace {

constexpr const char* damaged_or_variant =
    "the file is damaged, or a variant of this architecture that is not supported";

const GgufArchitecture& architecture_of(const GgufHeader& header) {
  const auto name = gguf_text(header, "general.architecture");
  if (!name) throw InputError("general.architecture is missing", "give the GGUF file of a language model");
  return gguf_architecture(*name);
}

std::string shown_shape(const GgufShape& shape) {
  const auto* end = shape.end();
  while (end - 1 != shape.begin() && *(end - 1) == 1) --end;
  return fmt::format("[{}]", fmt::join(shape.begin(), end, ", "));
}

}  // namespace

Count elements_of(const GgufTensor& tensor) {
  return checked_multiply(tensor.shape[0] * tensor.shape[1], tensor.shape[2] * tensor.shape[3]);
}

GgufReader::GgufReader(const GgufHeader& header)
    : m_header(&header), m_architecture(&architecture_of(header)) {}

void GgufReader::enter(Count layer) {
  m_layer = layer;
  m_prefix = fmt::format("blk.{}.", layer);
}

std::string GgufReader::full_key(std::string_view key) const {
  return fmt::format("{}.{}", m_architecture->name, key);
}

bool GgufReader::is_array(std::string_view key) const {
  const auto found = m_header->values.find(full_key(key));
  return found != m_header->values.end() && std::holds_alternative<std::vector<Count>>(found->second);
}

std::optional<Count> GgufReader::find_count(std::string_view key, Count most) const {
  const std::string name = full_key(key);
  if (m_prefix.empty() || !is_array(key)) return gguf_count(*m_header, name, most);
  const auto& items = std::get<std::vector<Count>>(m_header->values.at(name));
  const Count blocks = gguf_count(*m_header, full_key("block_count"), limits::layers).value_or(0);
  if (std::ssize(items) != blocks) {
    throw InputError(fmt::format("{} has {} entries, but block_count is {}", name, items.size(), blocks),
                     damaged_gguf);
  }
  if (items[m_layer] < 0 || items[m_layer] > most) {
    throw InputError(fmt::format("{} is {} for layer {}, outside the limits of 0 to {}", name, items[m_layer],
                                 m_layer, most),
                     damaged_gguf);
  }
  return items[m_layer];
}

Count GgufReader::count(std::string_view key, Count most) const {
  const auto value = find_count(key, most);
  if (value && *value > 0) return *value;
  throw InputError(fmt::format("{} is {}", full_key(key), value ? "0" : "missing"), damaged_gguf);
}

bool GgufReader::has(std::string_view name) const {
  return m_header->tensors.contains(m_prefix + std::string(name));
}

const GgufTensor& GgufReader::tensor(std::string_view name) const {
  const auto found = m_header->tensors.find(m_prefix + std::string(name));
  if (found != m_header->tensors.end()) return found->second;
  throw InputError(fmt::format("tensor \"{}{}\" is missing", m_prefix, name),
                   "give a whole model, not an adapter or a vocabulary, as a current llama.cpp converts it");
}

const GgufTensor& GgufReader::claim(std::string_view name, std::initializer_list<Count> shape) {
  const std::string weight = std::string(name) + ".weight";
  const GgufTensor& found = tensor(weight);
  GgufShape expected{1, 1, 1, 1};
  std::ranges::copy(shape, expected.begin());
  if (found.shape != expected) {
    throw InputError(fmt::format("tensor \"{}{}\" is {}, but the rest of the header makes it {}", m_prefix,
                                 weight, shown_shape(found.shape), shown_shape(expected)),
                     damaged_or_variant);
  }
  m_claimed.insert(m_prefix + weight);
  // The scales that come with nvfp4 and fp8.
  for (const char* suffix : {".scale", ".input_scale"}) buffer(std::string(name) + suffix);
  return found;
}

void GgufReader::matrix(std::string_view name, std::initializer_list<Count> shape,
                        std::initializer_list<WeightKind> kinds) {
  const Format type = claim(name, shape).type;
  for (const WeightKind kind : kinds) m_types[{m_layer, kind}] = {type, *shape.begin()};
}

void GgufReader::halves(std::string_view first, std::initializer_list<Count> first_shape,
                        std::string_view second, std::initializer_list<Count> second_shape, WeightKind kind) {
  const GgufTensor& a = claim(first, first_shape);
  const GgufTensor& b = claim(second, second_shape);
  const Count columns = b.shape[0];
  const Count rows = checked_add(elements_of(a), elements_of(b)) / columns;
  m_types[{m_layer, kind}] = {a.type == b.type ? a.type : mixed_format(a.size + b.size, rows, columns),
                              columns};
}

void GgufReader::vector(std::string_view name, Count elements) {
  const GgufTensor& found = tensor(name);
  if (elements_of(found) != elements) {
    throw InputError(fmt::format("tensor \"{}{}\" has {} elements, but the rest of the header makes it {}",
                                 m_prefix, name, elements_of(found), elements),
                     damaged_or_variant);
  }
  m_claimed.insert(m_prefix + std::string(name));
  m_types.try_emplace({m_layer, WeightKind::vector}, GgufWeight{found.type, elements});
}

bool GgufReader::optional_vector(std::string_view name, Count elements) {
  if (!has(name)) return false;
  vector(name, elements);
  return true;
}

void GgufReader::buffer(std::string_view name) {
  if (has(name)) m_claimed.insert(m_prefix + std::string(name));
}

}  // namespace tierline
