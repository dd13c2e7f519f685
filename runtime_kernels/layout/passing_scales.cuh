// Linear f32 scales that are only on their way to the next kernel. They stay in L2 until that one
// drops them, so they never reach memory.
#pragma once

#include "core/floats.cuh"
#include "layout/scales.cuh"
#include "ptx/cache.cuh"

namespace qfuse::device {

struct PassingScales : LinearScales {
  struct Place : LinearScales::Place {
    QFUSE_DEVICE void store(F32* scales, F32 scale) const {
      store_and_keep_in_l2(&scales[block].bits, scale.bits);
    }
  };

  QFUSE_DEVICE Place locate(i64 block) const { return {{block}}; }
};

}  // namespace qfuse::device
