#pragma once

#include <vector>

#include "tierline/gpu/runtime.hpp"
#include "tierline/kernels/device.hpp"
#include "tierline/measure/tasks.hpp"

namespace tierline::gpu {

/// What the conformance suite cannot know to ask of a GPU: each tile that a schedule can choose, the fast
/// paths for aligned operands, pipelines that go round more than once, and graphs.
std::vector<Task> tile_tasks(kernels::Device& device, const Properties& gpu);

}  // namespace tierline::gpu
