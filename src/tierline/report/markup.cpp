#include "tierline/report/markup.hpp"

#include "tierline/core/text.hpp"

namespace tierline {

std::string markup_text(std::string_view text) {
  std::string plain = printable(text);
  // XML has no place for these two.
  for (const std::string_view absent : {"\xEF\xBF\xBE", "\xEF\xBF\xBF"}) {
    for (std::size_t place = 0; (place = plain.find(absent, place)) != std::string::npos;)
      plain.replace(place, absent.size(), "???");
  }
  std::string escaped;
  for (const char letter : plain) {
    switch (letter) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      case '\'': escaped += "&#39;"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

}  // namespace tierline
