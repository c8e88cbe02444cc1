#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "tierline/core/format.hpp"
#include "tierline/model/config.hpp"

/// What the readers of several quantization methods share.
namespace tierline {

/// Throws an InputError whose cause is `option`, a setting that cannot be counted exactly.
[[noreturn]] void throw_uncounted(const std::string& option);
/// The same for the value at `key`, or for its absence.
[[noreturn]] void throw_uncounted_value(const Config& settings, std::string_view key);
/// Throws unless `key` is absent, null or one of `allowed`, in any case.
void require_option(const Config& settings, std::string_view key,
                    std::initializer_list<std::string_view> allowed);
/// Throws unless `key` is absent, null, false or empty.
void require_no_option(const Config& settings, std::string_view key);
/// The cache format that kv_cache_scheme or kv_cache_quant_algo asks for.
std::optional<Format> read_cache_scheme(const Config& settings);
/// Integers with `scale_bits` of scale and zero point for each group, or for each row if there are no groups.
Format grouped_integers(Count bits, std::optional<Count> group, Count scale_bits);
/// The side of the square blocks at `key`, if it is set.
std::optional<Count> read_block_side(const Config& settings, std::string_view key);

}  // namespace tierline
