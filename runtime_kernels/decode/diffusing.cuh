// Scales weights whose rounding errors would add up over activations of one sign, and too far for
// dithering: float zero points, and NF4 in large blocks. Each weight's error goes into the lane's
// next, which takes fp32 and about three times the instructions.
#pragma once

#include "decode/scaling.cuh"

namespace qfuse::device {

template <class Decoder, class Format, class Activation>
struct DiffusingErrors : ScalingWeights<Decoder, Format, Activation> {
  static constexpr bool kHasOffset = false;

  struct Span : Decoder::Span {
    float factor;
    Array<float, 2> errors;
  };

  template <class Scales, class ZeroPoints>
  static QFUSE_DEVICE Span begin_span(Scales scales, ZeroPoints zero_points, int index,
                                      float range = 1.0F) {
    const auto span = Decoder::begin_span(scales, zero_points, index);
    return {span, span.step * range, {}};
  }

  template <class Codes>
  static QFUSE_DEVICE u32 pair(const Codes& words, int i, Span& span) {
    const u32 values = Decoder::pair(words, i, span);
    Array<float, 2> exact;
    QFUSE_UNROLL
    for (int half = 0; half < 2; ++half) {
      float value = Activation::unpack(values, half);
      if constexpr (Decoder::kHasOffset) value = add_rn(value, span.offset);
      exact[half] = fma_rn(value, span.factor, span.errors[half]);
    }
    const u32 rounded = Activation::pack(exact[0], exact[1]);
    QFUSE_UNROLL
    for (int half = 0; half < 2; ++half) {
      span.errors[half] = add_rn(exact[half], -Activation::unpack(rounded, half));
    }
    return rounded;
  }
};

}  // namespace qfuse::device
