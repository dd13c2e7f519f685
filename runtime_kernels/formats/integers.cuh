// INT4 and INT2 as compressed-tensors computes them: a code is a signed integer plus a bias.
#pragma once

#include "formats/format.cuh"

namespace qfuse::device {

// x / scale + zero point, at a fraction of the cost of a division for each element.
class IntFactor {
 public:
  // Both sides are first multiplied by the power of two that takes the scale near 1, so that
  // neither the reciprocal nor the remainder leaves the normal range.
  QFUSE_DEVICE IntFactor(float scale, float zero_point)
      : power_(from_bits(greater(0x7F000000 - i32(to_bits(scale) & kExponentBits), 1 << 23))),
        divisor_(mul_rn(scale, power_)),
        inverse_(rcp_rn(divisor_)),
        zero_point_(zero_point) {}

  QFUSE_DEVICE float operator()(float x) const {
    const float dividend = mul_rn(x, power_);
    const float estimate = mul_rn(dividend, inverse_);
    const float remainder = fma_rn(-estimate, divisor_, dividend);
    return add_rn(fma_rn(remainder, inverse_, estimate), zero_point_);
  }

 private:
  float power_;
  float divisor_;
  float inverse_;
  float zero_point_;
};

template <int Bits>
struct IntCode : PlainCode<Bits> {
  static constexpr int kBias = 1 << (Bits - 1);

  static QFUSE_CONSTEXPR float value(int code) { return static_cast<float>(code - kBias); }

  static QFUSE_CONSTEXPR Array<float, 1 << Bits> values() {
    Array<float, 1 << Bits> all{};
    for (int code = 0; code < 1 << Bits; ++code) all[code] = value(code);
    return all;
  }

  // Beside 2^23 a sum rounds to a whole number, ties to even, and leaves it in the low bits.
  static QFUSE_DEVICE u32 code_in_low_bits(float x) {
    return to_bits(add_rn(min_number(max_number(x, -kBias), kBias - 1), 0x1p23F + kBias));
  }

  template <class Cells>
  static QFUSE_DEVICE u32 encode(const float* x, IntFactor factor, const Cells& /*cells*/) {
    u32 word = 0;
    QFUSE_UNROLL
    for (int i = 0; i < kCodesPerWord<IntCode>; ++i) {
      word = shift_in_low_bits(word, code_in_low_bits(factor(x[i])), Bits);
    }
    return word;
  }
};

// Each step towards the scale and the zero point is rounded to the scale's type.
template <class ElementCode, class Float, bool HasZeroPoint>
struct IntScaling : PlainScaling {
  using Code = ElementCode;
  using Scale = Float;

  static constexpr bool kHasZeroPoint = HasZeroPoint;
  static constexpr float kSteps = (1 << Code::kBits) - 1;

  static QFUSE_DEVICE float scale_of(Peaks peaks) {
    if constexpr (HasZeroPoint) {
      // A range too wide for the type is divided in halves.
      const float range = Float::round(add_rn(peaks.up, peaks.down));
      const float half = add_rn(mul_rn(peaks.up, 0.5F), mul_rn(peaks.down, 0.5F));
      const bool fits = is_finite(range);
      return Float::round(div_by_positive(fits ? range : half, fits ? kSteps : kSteps / 2));
    } else {
      return Float::round(div_by_positive(peaks.up, kSteps / 2));
    }
  }

  static QFUSE_DEVICE BlockScaling<Scale, IntFactor> scaling(Peaks peaks, float /*global*/) {
    const float scale = scale_of(peaks);
    u8 zero_point = Code::kBias;
    if (HasZeroPoint && (scale > 0.0F || peaks.down > 0.0F)) {
      const float below = Float::round(div_by_positive(peaks.down, scale));
      zero_point = static_cast<u8>(Code::code_in_low_bits(Float::round(below - Code::kBias)));
    }
    const float nonzero = scale == 0.0F ? Float::kEpsilon : scale;
    const bool finite = is_finite(scale);
    return {narrow<Float>(finite ? nonzero : from_bits(kNanBits)),
            IntFactor(nonzero, Code::value(zero_point)), finite ? ~0U : 0U,
            finite ? zero_point : u8{0}};
  }

  static QFUSE_DEVICE float step(Scale scale, float /*global*/) { return widen(scale); }
};

}  // namespace qfuse::device
