// INT4 and INT2, without a conversion instruction.
//
// One multiply copies a byte into both halves of a word, the upper copy a field further down, so
// that neighbouring codes lie at the same bit of each half. Set into the mantissa of the power of
// two at which that bit counts 1, a code becomes the float (power + code). Taking off
// (power + zero point) is then exact.
#pragma once

#include "decode/decoder.cuh"

namespace qfuse::device {

template <class Format, class Activation>
struct IntDecoder : StepDecoder<Format> {
  static constexpr int kBits = Format::Code::kBits;
  static constexpr int kPairsPerByte = 4 / kBits;
  static constexpr u32 kBothHalves = 0x10001;

  struct Span {
    float step;
    Array<u32, kPairsPerByte> addends;
  };

  static QFUSE_DEVICE Span span_of(float step, u32 zero_point) {
    Span span{step, {}};
    QFUSE_UNROLL
    for (int i = 0; i < kPairsPerByte; ++i) {
      span.addends[i] =
          (powers(4 * i) | 0x8000 * kBothHalves) + zero_point * (kBothHalves << 4 * i);
    }
    return span;
  }

  template <class Scales, class ZeroPoints>
  static QFUSE_DEVICE Span begin_span(Scales scales, ZeroPoints zero_points, int index) {
    return span_of(Format::step(scales[index], 1.0F),
                   Format::kHasZeroPoint ? zero_points[index] : Format::Code::kBias);
  }

  template <class Codes>
  static QFUSE_DEVICE u32 pair(const Codes& words, int i, const Span& span) {
    const int byte = i / kPairsPerByte;
    const int bit = i % kPairsPerByte * 4;
    const u32 twice = multiply_byte(words[byte / 4], byte % 4, 1 + (1 << (16 - kBits)));
    const u32 biased = mask_and_set(twice, ((1 << kBits) - 1) * kBothHalves << bit, powers(bit));
    return fma_pair<Activation>(biased, Activation::kOne, span.addends[i % kPairsPerByte]);
  }

 private:
  static QFUSE_CONSTEXPR u32 powers(int bit) {
    constexpr int kMantissaBits = Activation::kMantissaBits;
    return (Activation::kOne + ((kMantissaBits - bit) << kMantissaBits)) * kBothHalves;
  }
};

// The code nearest to the zero point is taken off the weights, and the rest off the fp32 sum.
template <class Format, class Activation>
struct FloatZeroDecoder : IntDecoder<Format, Activation> {
  using Whole = IntDecoder<Format, Activation>;

  static constexpr bool kHasOffset = true;

  struct Span : Whole::Span {
    float offset;
  };

  template <class Scales, class ZeroPoints>
  static QFUSE_DEVICE Span begin_span(Scales scales, ZeroPoints zero_points, int index) {
    constexpr int kLastCode = (1 << Whole::kBits) - 1;
    const float zero_point = widen(zero_points[index]);
    const i32 nearest = lesser(greater(nearest_whole<1, 0>(zero_point), 0), kLastCode);
    return {Whole::span_of(Format::step(scales[index], 1.0F), nearest),
            add_rn(static_cast<float>(nearest), -zero_point)};
  }
};

}  // namespace qfuse::device
