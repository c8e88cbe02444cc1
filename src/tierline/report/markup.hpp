#pragma once

#include <string>
#include <string_view>

namespace tierline {

/// As text in XML, SVG or HTML, between tags or in a quoted attribute.
std::string markup_text(std::string_view text);

}  // namespace tierline
