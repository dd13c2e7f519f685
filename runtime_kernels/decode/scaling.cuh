// For many tokens, scaling the weights is cheaper than scaling the sums.
#pragma once

#include "decode/decoder.cuh"

namespace qfuse::device {

// For codes that are symmetric about zero, so that their rounding errors cancel.
template <class Decoder, class Format, class Activation>
struct ScalingWeights : Decoder {
  static constexpr bool kScalesSums = false;
  // f16 lacks the range of the scales, so the kernel gives each row a power of two to make up.
  static constexpr bool kNeedsRange = !Activation::kIsBf16;

  struct Span : Decoder::Span {
    u16 factor;
  };

  template <class Scales, class ZeroPoints>
  static QFUSE_DEVICE Span begin_span(Scales scales, ZeroPoints zero_points, int index,
                                      float range = 1.0F) {
    const auto span = Decoder::begin_span(scales, zero_points, index);
    const float step = span.step * range;
    return {span, kIsExact ? high_half(to_bits(step)) : narrow<Activation>(step).bits};
  }

  template <class Codes>
  static QFUSE_DEVICE u32 pair(const Codes& words, int i, const Span& span) {
    return fma_pair<Activation>(Decoder::pair(words, i, span), span.factor, kMinusZeros);
  }

  // No weight of the span is larger than 2^9 times this.
  static QFUSE_DEVICE float reach(const typename Decoder::Span& span) {
    if constexpr (Decoder::kHasOffset) {
      return mul_rn(fabsf(span.step), max_number(mul_rn(fabsf(span.offset), 0x1p-8F), 1.0F));
    }
    return fabsf(span.step);
  }

 private:
  using Scale = typename Format::Scale;
  static constexpr bool kIsExact =
      Activation::kIsBf16 && (sizeof(Scale) == 1 || kIsSame<Scale, BF16>);
};

}  // namespace qfuse::device
