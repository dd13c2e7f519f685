// NF4 in small blocks, for a kernel that scales its weights.
//
// Equal codes of a block would have equal rounding errors, and those add up over activations of one
// sign. So each of the eight places in four lanes' pairs has its own multiple of the table, and
// divides the scale by it.
#pragma once

#include "decode/scaling.cuh"
#include "decode/table.cuh"

namespace qfuse::device {

template <class Format, class Activation>
struct DitheredDecoder : ScalingWeights<TableDecoder<Format, Activation>, Format, Activation> {
  using Table = TableDecoder<Format, Activation>;

  static constexpr float kSumFactor = 1.0F;

  struct Span : Table::Span {
    u32 factors;
  };

  template <int Threads>
  static QFUSE_DEVICE void fill_table() {
    Table::template fill_table_with<Threads>(1.0F, [](float low, float high) {
      constexpr Array<float, 8> kMultiples = multiples();
      Words<4> entries;
      QFUSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        entries[i] =
            Activation::pack(mul_rn(low, kMultiples[2 * i]), mul_rn(high, kMultiples[2 * i + 1]));
      }
      return entries;
    });
  }

  template <class Scales, class ZeroPoints>
  static QFUSE_DEVICE Span begin_span(Scales scales, ZeroPoints zero_points, int index,
                                      float range = 1.0F) {
    const auto span = Table::begin_span(scales, zero_points, index);
    const float step = span.step * range;
    return {span, Activation::pack(mul_rn(step, inverse<0>()), mul_rn(step, inverse<1>()))};
  }

  template <class Codes>
  static QFUSE_DEVICE u32 pair(const Codes& words, int i, const Span& span) {
    return multiply_pairs<Activation>(Table::pair(words, i, span), span.factors);
  }

 private:
  static QFUSE_CONSTEXPR Array<float, 8> multiples() {
    return Format::Code::template dither_multiples<Activation>();
  }

  // A sum, because the compiler would turn a choice into a load from local memory.
  template <int Place>
  static QFUSE_DEVICE float inverse() {
    if constexpr (Place >= 8) {
      return 0.0F;
    } else {
      constexpr float kInverse = 1.0F / multiples()[Place];
      return fma_rn(lane_index() % 4 == Place / 2 ? 1.0F : 0.0F, kInverse, inverse<Place + 2>());
    }
  }
};

}  // namespace qfuse::device
