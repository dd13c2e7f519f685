// NVFP4 and MXFP8. MXFP4 needs only the table.
#pragma once

#include "decode/table.cuh"
#include "formats/minifloats.cuh"

namespace qfuse::device {

// One instruction mixes two blocks of 16, so the scale goes on the weights. Their product has six
// significant bits, and is exact in both types.
template <class Format, class Activation>
struct Nvfp4Decoder : TableDecoder<Format, Activation> {
  static constexpr bool kScalesSums = false;

  struct Span {
    u32 scales;  // a pair: one for each word
  };

  // Lanes 4g and 4g + 1 hold the even blocks.
  template <class Scales, class ZeroPoints>
  static QFUSE_DEVICE Span begin_span(Scales scales, ZeroPoints /*zero_points*/, int /*index*/) {
    const u32 codes = pick_bytes(scales.words[0], lane_index() % 4 < 2 ? 0x20 : 0x31);
    return {E4m3Code::decode_pair<Activation>(static_cast<u16>(codes))};
  }

  template <class Codes>
  static QFUSE_DEVICE u32 pair(const Codes& words, int i, Span span) {
    return fma_pair<Activation>(TableDecoder<Format, Activation>::pair(words, i, span),
                                static_cast<u16>(span.scales >> (i / 4 * 16)), kMinusZeros);
  }
};

template <class Format, class Activation>
struct E4m3Decoder : StepDecoder<Format> {
  template <class Codes, class Span>
  static QFUSE_DEVICE u32 pair(const Codes& words, int i, Span /*span*/) {
    return E4m3Code::decode_pair<Activation>(static_cast<u16>(words[i / 2] >> (i % 2 * 16)));
  }
};

}  // namespace qfuse::device
