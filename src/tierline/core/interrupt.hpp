#pragma once

namespace tierline {

/// A host such as Python sets this for its own thread, and ends a long job by throwing from it.
inline thread_local void (*on_checkpoint)() = nullptr;

/// Long loops call this often.
inline void checkpoint() {
  if (on_checkpoint != nullptr) on_checkpoint();
}

}  // namespace tierline
