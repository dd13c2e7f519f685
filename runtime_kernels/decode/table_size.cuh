// For the planner, which cannot include the decoders.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

inline constexpr int kPairTableBytes = 256 * kWarpSize * 4;

}  // namespace qfuse::device
