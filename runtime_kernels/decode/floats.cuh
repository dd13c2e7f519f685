// Weights that already have the activations' type.
#pragma once

#include "decode/decoder.cuh"

namespace qfuse::device {

// As much of a format as a matmul asks for. There are no scales to load.
struct Unquantized : PlainScaling {
  using Code = PlainCode<16>;
  using Scale = u8;
  static constexpr int kBlock = 1;
};

inline constexpr const u8* kNoScales = nullptr;

template <class Format, class Activation>
struct FloatDecoder : StepDecoder<Format> {
  static constexpr bool kScalesSums = false;

  struct Span {};

  template <class Scales, class ZeroPoints>
  static QFUSE_DEVICE Span begin_span(Scales /*scales*/, ZeroPoints /*points*/, int /*index*/) {
    return {};
  }

  template <class Codes>
  static QFUSE_DEVICE u32 pair(const Codes& words, int i, Span /*span*/) {
    return words[i];
  }
};

}  // namespace qfuse::device
