// One warp's part of the products: some tiles of 16 rows, for its depth of each stage.
//
// The weights are the A operand, so that tokens lie along the instruction's short side. Where it
// can, a block's scale multiplies the fp32 sum of its products, which adds no rounding and cannot
// overflow.
#pragma once

#include "matmul/scales.cuh"
#include "matmul/split_sums.cuh"

namespace qfuse::device {

template <class Config>
class WarpSums {
 public:
  QFUSE_DEVICE explicit WarpSums(u32 warp)
      : first_row_(warp / kWarpsK * kMmaRows),
        part_(warp % kWarpsK),
        cursor_(Stage<Config>::cursor_at(first_row_, part_ * kWarpK)) {
    hide_from_compiler(cursor_);
  }

  // The stage begins at depth `k` of the weights, and at `panel_k` of the panels.
  QFUSE_DEVICE void add(const Stage<Config>& stage, u32 k, Panels<Config> panels, u32 panel_k) {
    const auto mine = panels.from(first_row_, panel_k + part_ * kWarpK);
    QFUSE_NO_UNROLL
    for (u32 first = 0; first < kWarpK; first += kUnrolledK) {
      const auto cursor = Stage<Config>::advanced(cursor_, first);
      QFUSE_UNROLL
      for (int run_k = 0; run_k < kUnrolledK; run_k += kRunK) {
        if (Share<Config>::has_depth(k + part_ * kWarpK + first + run_k))
          add_run(stage, cursor, mine.from(0, first), run_k);
      }
    }
  }

  QFUSE_DEVICE void hand_in() const {
    for_each_row_tile([&](int tile, int row) {
      QFUSE_UNROLL
      for (int i = 0; i < kTokenTiles; ++i) {
        SplitSums<Config>::put(part_, i * kMmaTokens, first_row_ + row, sums_[tile][i]);
      }
    });
  }

 private:
  using Cursor = typename Stage<Config>::Cursor;
  using Decoder = typename Config::Decoder;

  static constexpr int kRows = Config::tile().rows();
  static constexpr int kTileGap = Config::tile().warps_n * kMmaRows;
  static constexpr int kWarpsK = Config::tile().warps_k;
  static constexpr int kWarpK = Config::tile().warp_k();
  static constexpr int kRunK = Stage<Config>::kRunK;
  static constexpr int kScaleK = Config::tile().scale_k;
  static constexpr int kRowTiles = Config::tile().row_tiles();
  static constexpr int kTokenTiles = Config::tile().token_tiles();
  // Given several runs with so many sums, the compiler overlaps them until it spills.
  static constexpr int kUnrolledK =
      Decoder::kScalesSums && kRowTiles * kTokenTiles >= 16 ? kRunK : kWarpK;
  static_assert(Decoder::kTableBytes == Config::tile().weights.table_bytes &&
                Decoder::kBits == Config::tile().weights.bits);

  using Activation = typename Config::Activation;
  using Sums = Array<Array<float, 4>, kTokenTiles>;

  struct Activations {
    Array<Array<u32, kRunK / 8>, kTokenTiles> pairs;
    Array<Sums, kRunK / kScaleK> totals;  // of each span, for a decoder with offsets
  };

  // Tiles go round the warps, so only a warp's last one may not exist.
  template <class Visit>
  QFUSE_DEVICE void for_each_row_tile(Visit visit) const {
    QFUSE_UNROLL
    for (int tile = 0; tile < kRowTiles; ++tile) {
      const int row = tile * kTileGap;
      if (row + kTileGap <= kRows || first_row_ + row < kRows) visit(tile, row);
    }
  }

  QFUSE_DEVICE Activations load_activations(const Stage<Config>& stage, Cursor cursor,
                                            int k) const {
    constexpr u32 kOnes = Activation::kOne * 0x10001U;
    Activations x{};
    QFUSE_UNROLL
    for (int i = 0; i < kTokenTiles; ++i) {
      x.pairs[i] = stage.load_activations(cursor, i * kMmaTokens, k);
      QFUSE_UNROLL
      for (int pair = 0; pair < (Decoder::kHasOffset ? kRunK / 8 : 0); pair += 2) {
        multiply_fragments<Activation>(x.totals[pair * 8 / kScaleK][i],
                                       {{kOnes, kOnes, kOnes, kOnes}}, x.pairs[i][pair],
                                       x.pairs[i][pair + 1]);
      }
    }
    return x;
  }

  QFUSE_DEVICE void add_run(const Stage<Config>& stage, Cursor cursor, Panels<Config> panels,
                            int k) {
    const Activations x = load_activations(stage, cursor, k);
    for_each_row_tile([&](int tile, int row) {
      const auto codes = stage.load_codes(cursor, row, k);
      QFUSE_UNROLL
      for (int span = 0; span < kRunK / kScaleK; ++span) {
        const auto begin = [&](int half) {
          return panels.from(row + 8 * half, k).template read<kRunK>().begin_span(span * kScaleK);
        };
        add_span(sums_[tile], codes, {{begin(0), begin(1)}}, x, span);
      }
    });
  }

  template <class Codes>
  static QFUSE_DEVICE void add_span(Sums& sums, const Codes& codes,
                                    const Array<typename Decoder::Span, 2>& rows,
                                    const Activations& x, int span) {
    constexpr int kPairs = kScaleK / 8;
    constexpr int kWordPairs = Stage<Config>::kWordK / 2;
    Sums unscaled{};
    QFUSE_UNROLL
    for (int first = span * kPairs; first < (span + 1) * kPairs; first += 2) {
      Array<u32, 4> a;
      QFUSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int pair = first + i / 2;
        const int place = pair / kWordPairs * (16 / Decoder::kBits) + pair % kWordPairs;
        a[i] = Decoder::pair(codes[i % 2], place, rows[i % 2]);
      }
      QFUSE_UNROLL
      for (int i = 0; i < kTokenTiles; ++i) {
        multiply_fragments<Activation>(Decoder::kScalesSums ? unscaled[i] : sums[i], a,
                                       x.pairs[i][first], x.pairs[i][first + 1]);
      }
    }
    if constexpr (Decoder::kScalesSums) {
      QFUSE_UNROLL
      for (int i = 0; i < 4 * kTokenTiles; ++i) {
        const auto& row = rows[i % 4 / 2];
        float part = unscaled[i / 4][i % 4];
        if constexpr (Decoder::kHasOffset)
          part = fma_rn(row.offset, x.totals[span][i / 4][i % 4], part);
        sums[i / 4][i % 4] = fma_rn(part, row.step, sums[i / 4][i % 4]);
      }
    }
  }

  u32 first_row_;
  u32 part_;  // of a stage's depth
  Cursor cursor_;
  Array<Sums, kRowTiles> sums_{};
};

}  // namespace qfuse::device
