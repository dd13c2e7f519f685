// bitsandbytes' NF4 and FP4: a code book scaled by each block's fp32 largest magnitude.
#pragma once

#include "formats/format.cuh"

namespace qfuse::device {

// A code's rank is the number of thresholds below the value. In 32-bit fixed point all thresholds
// are whole, and each of 32 equal cells holds at most one. The cell's entry is chosen so that the
// top four bits of (value + entry) are the rank: one lookup replaces fifteen comparisons.
inline constexpr int kCellShift = 27;

template <int Count>
QFUSE_CONSTEXPR Array<u32, kWarpSize> rank_cells(Array<float, Count> thresholds, bool is_signed) {
  constexpr i64 kWidth = i64{1} << kCellShift;
  Array<u32, kWarpSize> cells{};
  for (int cell = 0; cell < kWarpSize; ++cell) {
    const i64 first = (is_signed && cell >= kWarpSize / 2 ? cell - kWarpSize : cell) * kWidth;
    i64 rank = 0;
    i64 rank_begins = first;
    for (int i = 0; i < Count; ++i) {
      const auto threshold = static_cast<i64>(thresholds[i] * (is_signed ? 0x1p31F : 0x1p32F));
      if (threshold < first + kWidth) {
        rank = i + 1;
        rank_begins = greater(first, threshold + 1);
      }
    }
    cells[cell] = static_cast<u32>((rank << 28) - rank_begins);
  }
  return cells;
}

template <class Cells>
QFUSE_DEVICE u32 rank_in_top_bits(u32 fixed_point, const Cells& cells) {
  return fixed_point + cells[static_cast<int>(fixed_point >> kCellShift)];
}

inline constexpr int kNibbles = 8;

// The element whose code is the i-th nibble of a packed word, counted from the top.
QFUSE_CONSTEXPR int element_of_nibble(int i) { return (kNibbles - 1 - i) ^ 1; }

struct Nf4Code : PlainCode<4> {
  static constexpr bool kFirstInHighNibble = true;

  // The values are not exact in 16 bits, and a bias in their rounding would add up over activations
  // of one sign. A search found these multiples, at which it vanishes for normal, uniform and
  // heavy-tailed weights.
  template <class Float>
  static constexpr float kTableMultiple = Float::kIsBf16 ? 1.286949F : 1.312237F;

  // Eight for which it vanishes together, found in the same way.
  template <class Float>
  static QFUSE_CONSTEXPR Array<float, 8> dither_multiples() {
    if (Float::kIsBf16) {
      return {{1.07048F, 1.133F, 1.25012F, 1.40654F, 1.58532F, 1.64078F, 1.7721F, 1.97646F}};
    }
    return {{1.11518F, 1.24696F, 1.3662F, 1.40338F, 1.52352F, 1.63854F, 1.76438F, 1.89358F}};
  }

  static QFUSE_CONSTEXPR Array<float, 16> values() {
    return {{-1.0F, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F,
             -0.28444138169288635F, -0.18477343022823334F, -0.09105003625154495F, 0.0F,
             0.07958029955625534F, 0.16093020141124725F, 0.24611230194568634F, 0.33791524171829224F,
             0.44070982933044434F, 0.5626170039176941F, 0.7229568362236023F, 1.0F}};
  }

  static QFUSE_CONSTEXPR Array<float, 15> thresholds() {
    return {{-0.8480964004993439F, -0.6106329262256622F, -0.4599952697753906F,
             -0.33967943489551544F, -0.23460740596055984F, -0.13791173323988914F,
             -0.045525018125772476F, 0.03979014977812767F, 0.1202552504837513F, 0.2035212516784668F,
             0.2920137718319893F, 0.3893125355243683F, 0.5016634166240692F, 0.6427869200706482F,
             0.8614784181118011F}};
  }

  static QFUSE_CONSTEXPR Array<u32, kWarpSize> cells() { return rank_cells(thresholds(), true); }

  template <class Cells>
  static QFUSE_DEVICE u32 encode(const float* x, float factor, const Cells& cells) {
    u32 word = 0;
    QFUSE_UNROLL
    for (int i = 0; i < kNibbles; ++i) {
      const float value = mul_ftz(x[element_of_nibble(i)], factor);
      const auto fixed_point = static_cast<u32>(ceil_to_i32(mul_rn(value, 0x1p31F)));
      word = shift_in_top_bits(word, rank_in_top_bits(fixed_point, cells), 4);
    }
    return word;
  }
};

// Sign and magnitude. It is not E2M1: the smallest step and the bit order differ.
struct Fp4Code : PlainCode<4> {
  static constexpr bool kFirstInHighNibble = true;

  template <class Float>
  static constexpr float kTableMultiple = 12.0F;  // makes every value exact in 16 bits

  static QFUSE_CONSTEXPR Array<float, 16> values() {
    Array<float, 16> all{
        {0.0F, 0.005208333333F, 0.66666667F, 1.0F, 0.33333333F, 0.5F, 0.16666667F, 0.25F}};
    for (int i = 0; i < 8; ++i) all[8 + i] = -all[i];
    return all;
  }

  // Two of these are a few ulp off the midpoints, as they are in bitsandbytes.
  static QFUSE_CONSTEXPR Array<float, 7> thresholds() {
    return {{0.00260417F, 0.0859375F, 0.20833333F, 0.29166667F, 0.4166667F, 0.583333F, 0.8333333F}};
  }

  static QFUSE_CONSTEXPR Array<u32, kWarpSize> cells() { return rank_cells(thresholds(), false); }

  template <class Cells>
  static QFUSE_DEVICE u32 encode(const float* x, float factor, const Cells& cells) {
    u32 ranks = 0;
    u32 signs = 0;  // a clamped number keeps its sign bit
    const auto take = [&](int i) {
      // Adding zero clears the sign of -0.
      const float value = fma_rn(mul_ftz(x[element_of_nibble(i)], factor), 0x1p32F, 0.0F);
      ranks = shift_in_top_bits(ranks, rank_in_top_bits(ceil_to_u32(fabsf(value)), cells), 4);
      return static_cast<i32>(to_bits(value));
    };
    QFUSE_UNROLL
    for (int i = 0; i < kNibbles; i += 2) {
      const i32 high = take(i);
      signs = shift_in_clamped<4, true>(signs, take(i + 1), high);
    }
    // Ranks 0 to 7 have the codes 0, 1, 6, 7, 4, 5, 2, 3.
    return (ranks ^ ((ranks & 0x22222222U) << 1)) | (signs & 0x88888888U);
  }
};

// Subnormals are flushed and the reciprocal is approximate, because bitsandbytes' bytes need both.
template <class ElementCode>
struct AbsmaxScaling : PlainScaling {
  using Code = ElementCode;
  using Scale = F32;

  static QFUSE_DEVICE BlockScaling<Scale> scaling(Peaks peaks, float /*global*/) {
    if (!is_finite(peaks.up)) return {{kNanBits}, 0.0F, 0};
    if (peaks.up < kSmallestNormalFloat) return {{0}, 0.0F, 0};
    return {narrow<F32>(peaks.up), rcp_approx_ftz(peaks.up), ~0U};
  }

  static QFUSE_DEVICE float step(Scale scale, float /*global*/) { return widen(scale); }
  static QFUSE_DEVICE float decode(float value, float step) { return mul_ftz(value, step); }
};

}  // namespace qfuse::device
