#pragma once

#include "tierline/study/caveats.hpp"

namespace tierline {

/// The engine, and what the verdict on fitting rests on.
void note_capacity(Caveats& caveats, const Deployment& deployment, const Setup& setup,
                   const Capacity& capacity);

}  // namespace tierline
