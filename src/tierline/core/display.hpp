#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tierline/core/units.hpp"

namespace tierline {

/// A part of a whole, shown as a percentage.
using Share = Quantity<struct ShareUnit>;
/// A multiple, shown as "1.53x".
using Factor = Quantity<struct FactorUnit>;

/// A number that need not be whole: a mean count, or money.
using Amount = Quantity<struct AmountUnit>;

// Quantities for people, to three significant digits. Stored sizes are binary (GiB), as runtimes report
// them; traffic and rates are decimal (GB), as datasheets state them.
std::string display(Count count);  ///< every digit: "131,072"
std::string display(Bytes size);
std::string display(Traffic bytes);
std::string display(Flops work);
std::string display(Seconds time);
std::string display(ByteRate rate);
std::string display(FlopRate rate);
std::string display(TokenRate rate);       ///< the number alone
std::string display(Intensity intensity);  ///< the number alone
std::string display(RequestRate rate);     ///< the number alone
std::string display(Amount amount);
std::string display(Share share);
std::string display(Factor factor);

/// "1 layer", "32 layers".
std::string count_of(Count count, std::string_view noun);
std::string count_of(Count count, std::string_view noun, std::string_view plural);

/// "a", "a or b", "a, b or c".
std::string list_of(std::span<const std::string> items, std::string_view conjunction);

}  // namespace tierline
