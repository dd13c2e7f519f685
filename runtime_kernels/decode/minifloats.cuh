// NVFP4 and MXFP8. MXFP4 needs only the table.
#pragma once

#include "decode/table.cuh"
#include "formats/minifloats.cuh"

namespace qfuse::device {

// One instruction mixes two blocks of 16, so the scale goes on the weights. Their product has six
// significant bits, and is exact in both types. A span is four blocks, unless lanes take their
// weights `InOrder`; then it is two.
template <class Format, class Activation, bool InOrder = false>
struct Nvfp4Decoder : TableDecoder<Format, Activation, /*MayConvert=*/!InOrder> {
  static constexpr bool kScalesSums = false;

  struct Span {
    u32 scales;  // a pair: one for each half of the span
  };

  template <class Scales, class ZeroPoints>
  static QFUSE_DEVICE Span begin_span(Scales scales, ZeroPoints /*zero_points*/, int index) {
    // Out of order, lanes 4g and 4g + 1 hold the even blocks.
    const u32 codes = InOrder ? scales.words[index / 4] >> (index % 4 * 8)
                              : pick_bytes(scales.words[0], 0, lane_index() % 4 < 2 ? 0x20 : 0x31);
    return {E4m3Code::decode_pair<Activation>(static_cast<u16>(codes))};
  }

  template <class Codes>
  static QFUSE_DEVICE u32 pair(const Codes& words, int i, Span span) {
    const bool is_second = (i & (InOrder ? 8 : 4)) != 0;
    return fma_pair<Activation>(TableDecoder<Format, Activation, !InOrder>::pair(words, i, span),
                                is_second ? high_half(span.scales) : static_cast<u16>(span.scales),
                                kMinusZeros);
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
