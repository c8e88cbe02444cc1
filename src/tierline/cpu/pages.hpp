#pragma once

#include <cstddef>
#include <span>

#include "tierline/core/units.hpp"

namespace tierline::cpu {

inline constexpr Bytes huge_page{Count{2} << 20U};

/// Memory straight from the system, in huge pages where it grants them. Nothing has touched it, so each page
/// lands on the NUMA node of the thread that first does.
class Pages {
 public:
  explicit Pages(Bytes size);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  [[nodiscard]] std::span<std::byte> bytes() const { return m_usable; }

  template <class T>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(m_usable.data()), m_usable.size() / sizeof(T)};
  }

 private:
  std::span<std::byte> m_mapped;
  std::span<std::byte> m_usable;
};

}  // namespace tierline::cpu
