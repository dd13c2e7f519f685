// Keeps scaled weights within the range of f16. Each row's weights and sums are multiplied by a
// power of two, which shrinks as larger scales turn up.
#pragma once

#include "core/warp.cuh"
#include "matmul/large/products.cuh"

namespace qfuse::device {

template <class Config>
class RowRanges {
 public:
  using Factors = typename Fragments<Config>::template ForEachRow<float>;

  QFUSE_DEVICE RowRanges() {
    QFUSE_UNROLL
    for (float& factor : factors_.items) factor = kLargestFactor;
  }

  QFUSE_DEVICE const Factors& factors() const { return factors_; }

  // Makes room for the first `depth` of the panels. No product may be under way.
  QFUSE_DEVICE void cover(const Array<Panels<Config>, 2>& panels, u32 depth,
                          TileSums<Config>& sums) {
    Factors ratios;
    bool changes = false;
    QFUSE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const float reach =
          reach_of(panels[i % 2].from(i / 2 * Fragments<Config>::kTileGap, 0), depth);
      const float factor = min_number(factors_[i], mul_rn(inverse_of_power(reach), kTop));
      ratios[i] = mul_rn(factor, inverse_of_power(factors_[i]));
      changes |= factor != factors_[i];
      factors_[i] = factor;
    }
    if (changes) scale(sums, ratios);
  }

  QFUSE_DEVICE void undo(TileSums<Config>& sums) const {
    Factors inverses;
    QFUSE_UNROLL
    for (int i = 0; i < kRows; ++i) inverses[i] = inverse_of_power(factors_[i]);
    scale(sums, inverses);
  }

 private:
  static constexpr int kRows = 2 * Fragments<Config>::kRowTiles;
  static constexpr int kTokenTiles = Config::tile().token_tiles();
  static constexpr int kColumnK = lesser(Config::tile().weights.column_k, Job<Config>::kStepK);
  static constexpr float kLargestFactor = 0x1p126F;
  static constexpr float kTop =
      0x1p5F;  // a reach ends below twice this, and so a weight below 2^15

  // Of the largest power of two in x, which is at most 2^126.
  static QFUSE_DEVICE float inverse_of_power(float x) {
    return from_bits((254U << 23) - (to_bits(x) & kExponentBits));
  }

  // Scales that are not finite spoil their row anyway.
  static QFUSE_DEVICE float reach_of(Panels<Config> row, u32 depth) {
    float reach = 0.0F;
    for (u32 k = lane_index() % 4 * kColumnK; k < depth; k += 4 * kColumnK) {
      const auto span = row.from(0, k).template read<1>().begin_span(0);
      reach = max_number(reach, Config::Decoder::reach(span));
    }
    return min_number(reduce_lanes<4>(reach, max_number), kLargestFactor);
  }

  static QFUSE_DEVICE void scale(TileSums<Config>& sums, const Factors& factors) {
    QFUSE_UNROLL
    for (int i = 0; i < kRows * 2 * kTokenTiles; ++i) {
      const int row = i / 2 % kRows;
      float& sum = sums[row / 2][i / 2 / kRows][row % 2 * 2 + i % 2];
      sum = mul_rn(sum, factors[row]);
    }
  }

  Factors factors_;
};

}  // namespace qfuse::device
