// Where the global scale of a group of rows comes from.
#pragma once

#include "core/fault.cuh"
#include "formats/format.cuh"

namespace qfuse::device {

struct ConstantGlobalScale {
  float scale = 1.0F;
  QFUSE_DEVICE float of_group(int /*group*/, bool /*used*/) const { return scale; }
};

// Read on use, so that no other load waits for it. An expert without rows may have a scale that
// was never calibrated.
template <bool PerGroup>
struct StoredGlobalScales {
  const F32* scales;
  FaultReport& faults;

  QFUSE_DEVICE float of_group(int group, bool used) const {
    const float scale = widen(scales[PerGroup ? group : 0]);
    faults.note_if((used || !PerGroup) && !is_usable_global_scale(scale), Fault::GlobalScale);
    return scale;
  }
};

}  // namespace qfuse::device
