#pragma once

#include <string>
#include <vector>

namespace tierline {

/// Links each term of docs/glossary.md where a page first uses it, and lists those terms.
class Glossary {
 public:
  Glossary();

  /// `text` as HTML.
  std::string linked(std::string_view text);
  /// Empty if none was used.
  [[nodiscard]] std::string section() const;

 private:
  struct Term {
    std::string name;
    std::string meaning;
    bool is_used = false;
  };

  /// The longest unused term that `text` starts with, as whole words.
  Term* term_at(std::string_view text);

  std::vector<Term> m_terms;
};

}  // namespace tierline
