#pragma once

#include <string_view>

#include "tierline/core/units.hpp"

namespace tierline {

// Numbers as people type them. Digits may be grouped as 1_000 or 1,000. Each function throws InputError,
// with an example of the right form, for anything else; callers add the flag or field with within().

/// "4096", "32k" (32,768) or "1m" (1,048,576), from `least` to `most`.
Count parse_count(std::string_view text, Count least, Count most);
/// "15T", "300B", "500M" or "1.4e12", with decimal units as papers have them.
Count parse_budget(std::string_view text);
/// "24GiB", "24 GB" or "512 B"; a part of a byte is dropped. A bare 24 is refused: it is rarely meant as
/// bytes.
Bytes parse_size(std::string_view text);
/// "3.35TB/s" or "400 Gb/s".
ByteRate parse_byte_rate(std::string_view text);
/// "989.4 TFLOP/s", "989.4 TFLOPS" or "1979 TOP/s".
FlopRate parse_flop_rate(std::string_view text);
/// "10ms" or "250 ns", in whole picoseconds.
Count parse_picoseconds(std::string_view text);
/// "0.2" or "20%", from 0 to under 1.
double parse_share(std::string_view text);
/// The same, with 1 and 100% allowed.
double parse_fraction(std::string_view text);

/// "0.25", "1,234.5" or "2.5e-3", above zero.
double parse_positive(std::string_view text);

/// Returns `value` if it is from `least` to `most`.
Count require_range(Count value, Count least, Count most);

}  // namespace tierline
