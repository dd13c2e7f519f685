// bitsandbytes' nested statistics: the scales of NF4 or FP4, less their mean, are quantized again,
// in blocks of 256 and to 8 bits.
#pragma once

#include "formats/absmax.cuh"

namespace qfuse::device {

// 256 ascending values: seven decades of either sign, each with twice the points of the one below.
struct DynamicCode : PlainCode<8> {
  static constexpr int kCodes = 256;
  static constexpr int kZero = 127;  // the code of 0

  // The roundings are those of PyTorch's vectorized linspace. Sums in double are exact here, and
  // stand for its multiply-adds.
  static QFUSE_CONSTEXPR Array<float, kCodes> values() {
    constexpr Array<float, 7> kDecades{{1e-6F, 1e-5F, 1e-4F, 1e-3F, 1e-2F, 1e-1F, 1.0F}};
    Array<float, kCodes> all{};
    for (int decade = 0; decade < 7; ++decade) {
      const int points = 1 << decade;
      const double width = (1.0F - 0.1F) / static_cast<float>(points);
      const auto edge = [=](int i) {
        return static_cast<float>(i < (points + 1) / 2 ? 0.1F + width * i
                                                       : 1 - width * (points - i));
      };
      for (int i = 0; i < points; ++i) {
        all[kZero + points + i] = (edge(i) + edge(i + 1)) / 2 * kDecades[decade];
        all[kZero - points - i] = -all[kZero + points + i];
      }
    }
    all[255] = 1.0F;
    return all;
  }

  // The top bits of a magnitude name its cell, which holds at most one midpoint between values.
  static constexpr int kCellBits = 17;
  static constexpr u32 kFirstCell = (127U - 22) << (23 - kCellBits);  // 2^-22, below them all
  static constexpr int kCells = 22 * (1 << (23 - kCellBits)) + 4;     // to just past 1

  // With a cell's entry added, a magnitude's top bits count the midpoints that it has passed. A
  // tie takes the even code.
  static QFUSE_CONSTEXPR Array<u32, kCells> cells() {
    const Array<float, kCodes> all = values();
    const auto first_past = [&](int rank) {
      const int below = kZero + rank;
      if (below + 1 == kCodes) return ~0U;
      return bits_of_normal((all[below] + all[below + 1]) * 0.5F) + (below % 2 == 0 ? 1 : 0);
    };
    Array<u32, kCells> entries{};
    int rank = 0;
    u32 next = first_past(0);
    for (int cell = 0; cell < kCells; ++cell) {
      u32 rank_begins = (kFirstCell + cell) << kCellBits;
      if (next >> kCellBits == kFirstCell + cell) {
        rank_begins = next;
        next = first_past(++rank);
      }
      entries[cell] = (rank << kCellBits) - rank_begins;
    }
    return entries;
  }

  template <class Cells>
  static QFUSE_DEVICE u32 encode(const float* x, float factor, const Cells& cells) {
    u32 word = 0;
    QFUSE_UNROLL
    for (int i = 0; i < kCodesPerWord<DynamicCode>; ++i) {
      const float value = mul_ftz(x[i], factor);
      const u32 bits = to_bits(max_number(fabsf(value), from_bits(kFirstCell << kCellBits)));
      const auto rank =
          static_cast<int>((bits + cells[(bits >> kCellBits) - kFirstCell]) >> kCellBits);
      // There is no -1.
      word = shift_in_low_bits(word, greater(value < 0.0F ? kZero - rank : kZero + rank, 0), kBits);
    }
    return word;
  }

 private:
  // C++17 has no bit_cast for constants. For a number below 2.
  static QFUSE_CONSTEXPR u32 bits_of_normal(float x) {
    u32 exponent = 127;
    for (; x < 1.0F; x *= 2) --exponent;
    return exponent << 23 | static_cast<u32>((x - 1.0F) * 0x1p23F);
  }
};

struct Nesting : Blocked<AbsmaxScaling<DynamicCode>, 256> {
  // Keeps the sum of the most scales that a tensor can have from overflowing.
  static constexpr float kTermFactor = 0x1p-36F;

  // A block with NaN or Inf counts as zero, so that it spoils only its own 256.
  static QFUSE_DEVICE float term(float scale) {
    return is_finite(scale) ? mul_rn(scale, kTermFactor) : 0.0F;
  }

  static QFUSE_DEVICE float offset(float sum_of_terms, i64 scales) {
    if (scales == 0) return 0.0F;
    return div_rn(sum_of_terms, mul_rn(static_cast<float>(scales), kTermFactor));
  }

  static QFUSE_DEVICE float centred(float scale, float offset) { return add_rn(scale, -offset); }

  static QFUSE_DEVICE float restored(float value, float nested_scale, float offset) {
    return add_rn(decode(value, nested_scale), offset);
  }
};

}  // namespace qfuse::device
