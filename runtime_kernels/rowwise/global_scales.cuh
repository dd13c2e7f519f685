// Where the global scale of a group of rows comes from.
#pragma once

#include "core/fault.cuh"
#include "formats/format.cuh"

namespace qfuse::device {

struct ConstantGlobalScale {
  float scale = 1.0F;
  QFUSE_DEVICE float of_group(int /*group*/, bool /*used*/) const { return scale; }
};

// Checked on use: an expert without rows may have a scale that was never calibrated.
template <bool PerGroup>
class StoredGlobalScales {
 public:
  QFUSE_DEVICE StoredGlobalScales(const F32* scales, FaultReport& faults)
      : scales_(scales), shared_(PerGroup ? 0.0F : widen(*scales)), faults_(faults) {}

  QFUSE_DEVICE float of_group(int group, bool used) const {
    const float scale = PerGroup ? widen(scales_[group]) : shared_;
    faults_.note_if((used || !PerGroup) && !is_usable_global_scale(scale), Fault::GlobalScale);
    return scale;
  }

 private:
  const F32* scales_;
  float shared_;
  FaultReport& faults_;
};

}  // namespace qfuse::device
