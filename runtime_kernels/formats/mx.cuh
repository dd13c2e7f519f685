// MXFP4 and MXFP8: small floats, and a power of two for each block, stored as its exponent field.
#pragma once

#include "formats/minifloats.cuh"

namespace qfuse::device {

// Rounding the scale up never clips an element; the floor rule of the OCP standard may.
template <class ElementCode, bool RoundUp>
struct MxScaling : PlainScaling {
  using Code = ElementCode;
  using Scale = u8;

  static constexpr u8 kNan = 0xFF;
  static constexpr u32 kSmallestScaleBits = 0x00400000;  // 2^-127, a subnormal

  static QFUSE_DEVICE u32 exponent(float largest) {
    if constexpr (RoundUp) {
      const u32 bits = to_bits(mul_rn(largest, 1.0F / Code::kLargest));
      return bits <= kSmallestScaleBits ? 0 : (bits + 0x7FFFFFU) >> 23;
    } else {
      return greater(static_cast<int>(to_bits(largest) >> 23) - Code::kLargestExponent, 0);
    }
  }

  static QFUSE_DEVICE BlockScaling<Scale> scaling(Peaks peaks, float /*global*/) {
    const u32 field = exponent(peaks.up);
    const bool finite = is_finite(peaks.up);
    return {finite ? static_cast<u8>(field) : kNan, from_bits((254 - field) << 23),
            finite ? ~0U : 0U};
  }

  static QFUSE_DEVICE float step(Scale scale, float /*global*/) {
    // The shift makes 255 infinite, and the product makes that NaN.
    const float power = from_bits(greater(u32{scale} << 23, u32{kSmallestScaleBits}));
    return fma_rn(power, 0.0F, power);
  }
};

}  // namespace qfuse::device
