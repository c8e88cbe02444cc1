#include "tierline/cpu/pages.hpp"

#include <memory>

#include <sys/mman.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"

namespace tierline::cpu {

Pages::Pages(Bytes size) {
  const auto wanted = static_cast<std::size_t>(size.value);
  std::size_t room = wanted + huge_page.value;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  refuse_if(start == MAP_FAILED, "the system refuses " + display(size) + " of memory",
            "use less with --memory");
  m_mapped = {static_cast<std::byte*>(start), room};
  m_usable = {static_cast<std::byte*>(std::align(huge_page.value, wanted, start, room)), wanted};
#ifdef MADV_HUGEPAGE
  madvise(m_usable.data(), wanted, MADV_HUGEPAGE);
#endif
}

Pages::~Pages() { munmap(m_mapped.data(), m_mapped.size()); }

}  // namespace tierline::cpu
