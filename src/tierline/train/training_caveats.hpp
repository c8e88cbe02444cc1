#pragma once

#include "tierline/study/caveats.hpp"
#include "tierline/train/assessment.hpp"

namespace tierline {

Caveats caveats_for(const Training& training, const Assessment& assessment);

}  // namespace tierline
