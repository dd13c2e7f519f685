// bitsandbytes' nested statistics: the scales of NF4 or FP4, less their mean, are quantized again,
// in blocks of 256 and to 8 bits.
#pragma once

#include "formats/absmax.cuh"

namespace qfuse::device {

// 256 ascending values: seven decades of either sign, each with twice the points of the one below.
struct DynamicCode : PlainCode<8> {
  static constexpr int kCodes = 256;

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
        all[127 + points + i] = (edge(i) + edge(i + 1)) / 2 * kDecades[decade];
        all[127 - points - i] = -all[127 + points + i];
      }
    }
    all[255] = 1.0F;
    return all;
  }

  // The midpoints as a search tree, level by level from entry 1. Lanes then rarely share a bank.
  static QFUSE_CONSTEXPR Array<float, kCodes> cells() {
    const Array<float, kCodes> all = values();
    Array<float, kCodes> tree{};
    for (int first = 1; first < kCodes; first *= 2) {
      for (int i = 0; i < first; ++i) {
        const int above = (2 * i + 1) * (kCodes / 2 / first);
        tree[first + i] = (all[above - 1] + all[above]) * 0.5F;
      }
    }
    return tree;
  }

  // A tie takes the even code, which is the upper one on every level but the last.
  template <class Cells>
  static QFUSE_DEVICE u32 encode(const float* x, float factor, const Cells& tree) {
    u32 word = 0;
    QFUSE_UNROLL
    for (int i = 0; i < kCodesPerWord<DynamicCode>; ++i) {
      const float value = mul_ftz(x[i], factor);
      int node = 1;
      QFUSE_UNROLL
      for (int level = 1; level < kBits; ++level) node = 2 * node + (value >= tree[node] ? 1 : 0);
      word = shift_in_low_bits(word, 2 * node + (value > tree[node] ? 1 : 0), kBits);
    }
    return word;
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
