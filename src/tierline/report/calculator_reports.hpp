#pragma once

#include "tierline/machine/warp_access.hpp"
#include "tierline/report/report.hpp"
#include "tierline/study/tiles.hpp"

namespace tierline {

Report occupancy_report(const Multiprocessor& sm, const BlockNeeds& needs);
Report access_report(const StridedAccess& access);
Report access_report(const TensorWalk& walk);
Report bank_report(const StridedAccess& access);
Report tile_report(const TileQuestion& question);

}  // namespace tierline
