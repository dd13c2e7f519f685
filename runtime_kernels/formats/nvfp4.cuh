// NVFP4: E2M1 elements, an E4M3 scale for each block, and a global scale.
#pragma once

#include "formats/minifloats.cuh"

namespace qfuse::device {

// The order of the roundings is nvFuser's; equal algebra would not give equal bytes.
struct Nvfp4Scaling : PlainScaling {
  using Code = E2m1Code;
  using Scale = u8;

  // The computed global scale of a tensor of zeros. Its inverse is still a normal number.
  static constexpr float kLargestGlobalScale = 0x1p126F;

  // Gives the tensor's largest block the largest scale.
  static QFUSE_DEVICE float global_scale(float largest) {
    return min_number(mul_rn(Code::kLargest * E4m3Code::kLargest, rcp_rn(largest)),
                      kLargestGlobalScale);
  }

  static QFUSE_DEVICE BlockScaling<Scale> scaling(Peaks peaks, float global) {
    const auto stored = static_cast<u8>(
        E4m3Code::encode_pair(mul_rn(div_by_positive(peaks.up, Code::kLargest), global), 0.0F));
    const float scale = E4m3Code::decode(stored);
    const float factor = min_number(rcp_rn(mul_rn(scale, rcp_rn(global))), kLargestFloat);
    const bool finite = is_finite(peaks.up);
    return {finite ? stored : E4m3Code::kNan, factor, finite ? ~0U : 0U};
  }

  static QFUSE_DEVICE float step(Scale scale, float global) {
    return div_by_positive(E4m3Code::decode(scale), global);
  }
};

}  // namespace qfuse::device
