// INT4 and INT2 as compressed-tensors computes them: a code is a signed integer plus a bias.
#pragma once

#include "formats/format.cuh"

namespace qfuse::device {

// x / scale + zero point, at a fraction of the cost of a division for each element.
template <bool HasZeroPoint>
class IntFactor {
 public:
  IntFactor() = default;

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
    const float quotient = fma_rn(remainder, inverse_, estimate);
    return HasZeroPoint ? add_rn(quotient, zero_point_) : quotient;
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

  static QFUSE_DEVICE i32 unclamped_code(float x) { return nearest_whole<1, kBias>(x); }

  template <class Factor, class Cells>
  static QFUSE_DEVICE u32 encode(const float* x, Factor factor, const Cells& /*cells*/) {
    u32 word = 0;
    QFUSE_UNROLL
    for (int i = kCodesPerWord<IntCode> - 2; i >= 0; i -= 2) {
      word = shift_in_clamped<Bits, false>(word, unclamped_code(factor(x[i])),
                                           unclamped_code(factor(x[i + 1])));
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

  static QFUSE_DEVICE BlockScaling<Scale, IntFactor<HasZeroPoint>> scaling(Peaks peaks,
                                                                           float /*global*/) {
    const float scale = scale_of(peaks);
    u8 zero_point = Code::kBias;
    if (HasZeroPoint && (scale > 0.0F || peaks.down > 0.0F)) {
      const float below = Float::round(div_by_positive(peaks.down, scale));
      zero_point = shift_in_clamped<Code::kBits, false>(
          0, Code::unclamped_code(Float::round(below - Code::kBias)), 0);
    }
    const float nonzero = scale == 0.0F ? Float::kEpsilon : scale;
    const bool finite = is_finite(scale);
    return {narrow<Float>(finite ? nonzero : from_bits(kNanBits)),
            {nonzero, Code::value(zero_point)},
            finite ? ~0U : 0U,
            finite ? zero_point : u8{0}};
  }

  static QFUSE_DEVICE float step(Scale scale, float /*global*/) { return widen(scale); }
  static QFUSE_DEVICE float zero_value(u8 zero_point) { return Code::value(zero_point); }
};

// The zero point need not be whole, as in HQQ. It has the scale's type.
template <class ElementCode, class Float>
struct FloatZeroScaling : IntScaling<ElementCode, Float, true> {
  using ZeroPoint = Float;

  static QFUSE_DEVICE BlockScaling<Float, IntFactor<true>, Float> scaling(Peaks peaks,
                                                                          float global) {
    const auto whole = IntScaling<ElementCode, Float, true>::scaling(peaks, global);
    const float scale = widen(whole.stored);
    const Float zero_point =
        narrow<Float>(whole.code_mask == 0 ? 0.0F : div_by_positive(peaks.down, scale));
    return {whole.stored, {scale, zero_value(zero_point)}, whole.code_mask, zero_point};
  }

  static QFUSE_DEVICE float zero_value(Float zero_point) {
    return add_rn(widen(zero_point), -ElementCode::kBias);
  }
};

}  // namespace qfuse::device
