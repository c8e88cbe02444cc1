#include "tierline/report/glossary.hpp"

#include <cctype>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/report/markup.hpp"
#include "tierline/report/web_files.hpp"

namespace tierline {
namespace {

bool joins_word(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter >= 0x80;
}

}  // namespace

Glossary::Glossary() {
  for (const std::string_view line : split(web_file("glossary"), '\n')) {
    const std::vector<std::string_view> cells = split(line, '|');
    if (cells.size() != 4 || trimmed(cells[1]) == "Term" || trimmed(cells[1]) == "---") continue;
    std::string meaning(trimmed(cells[2]));
    std::erase(meaning, '`');
    m_terms.push_back({std::string(trimmed(cells[1])), meaning});
  }
}

Glossary::Term* Glossary::term_at(std::string_view text) {
  Term* longest = nullptr;
  for (Term& term : m_terms) {
    const std::size_t size = term.name.size();
    // Only the first letter may differ, so that "zero" is not ZeRO.
    const bool matches = text.size() >= size &&
                         lower_case(text.substr(0, 1)) == lower_case(term.name.substr(0, 1)) &&
                         text.substr(1, size - 1) == std::string_view(term.name).substr(1);
    if (matches && !term.is_used && (text.size() == size || !joins_word(text[size])) &&
        (longest == nullptr || size > longest->name.size()))
      longest = &term;
  }
  return longest;
}

std::string Glossary::linked(std::string_view text) {
  std::string html;
  std::size_t done = 0;
  for (std::size_t place = 0; place < text.size(); ++place) {
    Term* term =
        place >= done && (place == 0 || !joins_word(text[place - 1])) ? term_at(text.substr(place)) : nullptr;
    if (term == nullptr) continue;
    term->is_used = true;
    html += fmt::format(R"({}<a href="#term{}" data-tip="{}">{}</a>)",
                        markup_text(text.substr(done, place - done)), term - m_terms.data(),
                        markup_text(term->meaning), markup_text(text.substr(place, term->name.size())));
    done = place + term->name.size();
  }
  return html + markup_text(text.substr(done));
}

std::string Glossary::section() const {
  std::string entries;
  for (const Term& term : m_terms) {
    if (term.is_used)
      entries += fmt::format("<dt id=\"term{}\">{}</dt><dd>{}</dd>\n", &term - m_terms.data(),
                             markup_text(term.name), markup_text(term.meaning));
  }
  return entries.empty() ? "" : fmt::format("<h2>Glossary</h2>\n<dl>\n{}</dl>\n", entries);
}

}  // namespace tierline
