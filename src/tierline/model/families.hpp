#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tierline/model/config.hpp"
#include "tierline/model/model.hpp"

namespace tierline {

/// What a `model_type` means. Transformers keeps these facts in code, so the JSON does not state them.
struct Family {
  std::string_view model_type;
  /// The class that is this family's text generator. Others of the same type have other tensors.
  std::string_view architecture;
  /// The members of a JSON object: what transformers takes for an absent key.
  std::string_view defaults;
  /// Fills in the layers, and whatever else differs from Llama.
  void (*describe)(const Config&, Model&);
};

std::span<const Family> dense_families();
std::span<const Family> expert_families();
std::span<const Family> recurrent_families();

/// Whose tie_word_embeddings counts, when the wrapper and its text model both may have one.
enum class Tying : std::uint8_t {
  either,      ///< tied if either says so
  outer,       ///< the wrapper's, else the text model's, else untied
  outer_tied,  ///< the same, but tied if neither says
};

/// A vision tower around a text model of one of the families.
struct Wrapper {
  std::string_view model_type;
  std::string_view architecture;
  std::string_view text_type;      ///< where text_config states none
  std::string_view text_defaults;  ///< in place of that family's
  Tying tying = Tying::either;
  Count (*vision_parameters)(const Config& whole, Count text_hidden) = nullptr;
};

std::span<const Wrapper> wrappers();

}  // namespace tierline
