// Turns a stage of packed weights into A operands.
//
// wgmma reads x by itself, so the order of k is fixed: lane 4g + t needs every fourth pair of a
// row. The four lanes load the same bytes, and each picks its own. Rows are free, so the lane takes
// rows 2g and 2g + 1, whose outputs are neighbours in memory; of two matrices, it takes row g of
// each.
#pragma once

#include "matmul/large/rings.cuh"
#include "matmul/scales.cuh"

namespace qfuse::device {

inline constexpr int kMmaK = 16;

using Fragment = Array<u32, 4>;

template <class Config>
class Fragments {
  using Decoder = typename Config::Decoder;
  using Stage = typename Rings<Config>::WeightStage;

  static constexpr int kBits = Decoder::kBits;
  static constexpr int kMatrices = Config::tile().weights.count;
  static constexpr int kSecondRow = kMatrices == 1 ? 1 : Config::tile().n;
  static constexpr int kLoadedWords = kBits == 16 ? 4 : kBits;
  static constexpr bool kTakesAnyByte = Decoder::kTableBytes > 0;  // at no cost
  // Rows of scales are aligned only as far as K is.
  static constexpr int kReadK = common_divisor(Config::kK, 128);
  static constexpr int kSpanK =
      greater(common_divisor(Config::tile().weights.column_k, kReadK), kLeastSpanK);
  static_assert(!Decoder::kScalesSums &&
                Decoder::kTableBytes == Config::tile().weights.table_bytes);

  using Bytes = Array<u32, kLoadedWords>;
  using Scales = typename Panels<Config>::template Run<kReadK>;

  struct LoadedRow {
    Bytes bytes;
    Scales scales;
  };

 public:
  static constexpr int kRowTiles = Config::tile().row_tiles();
  static constexpr int kTileGap = Config::tile().tile_rows();
  static constexpr int kRunK = kLeastSpanK;

  template <class T>
  using ForEachRow = Array<T, 2 * kRowTiles>;
  using Loaded = ForEachRow<LoadedRow>;
  using Run = Array<Array<Fragment, kRowTiles>, kRunK / kMmaK>;

  // Of this thread, in the first row tile.
  static QFUSE_DEVICE u32 first_row() { return thread_index() / 4 * (2 / kMatrices); }

  static QFUSE_DEVICE Array<Panels<Config>, 2> own_rows_of(Panels<Config> all, StoredRows rows,
                                                           u32 k) {
    const auto first = all.of_row(first_row(), rows, k);
    return {
        {first, kMatrices == 1 ? all.of_row(first_row() + 1, rows, k) : first.from(kSecondRow, 0)}};
  }

  QFUSE_DEVICE Fragments(const typename Rings<Config>::WeightStage& stage,
                         const Array<Panels<Config>, 2>& panels, const ForEachRow<float>& ranges)
      : stage_(stage), panels_(panels), ranges_(ranges) {}

  // Runs must be taken in order, and `k` must be known to the compiler.
  QFUSE_DEVICE Loaded load(int k) {
    Loaded loaded;
    QFUSE_UNROLL
    for (int i = 0; i < 2 * kRowTiles; ++i) {
      const int row = i / 2 * kTileGap;
      if (k % kReadK == 0) scales_[i] = panels_[i % 2].from(row, k).template read<kReadK>();
      loaded[i] = {load_bytes(row + i % 2 * kSecondRow, k * kBits / 8), scales_[i]};
    }
    return loaded;
  }

  QFUSE_DEVICE Run decode(const Loaded& loaded, int k) {
    Run run;
    QFUSE_UNROLL
    for (int i = 0; i < 2 * kRowTiles; ++i) {
      if (k % kSpanK == 0) spans_[i] = begin_span(loaded[i].scales, k % kReadK, ranges_[i]);
      const Array<u32, 4> codes = own_codes(loaded[i].bytes);
      QFUSE_UNROLL
      for (int pair = 0; pair < 4; ++pair) {
        run[pair / 2][i / 2][pair % 2 * 2 + i % 2] =
            Decoder::pair(codes, place_of(pair), spans_[i]);
      }
    }
    return run;
  }

 private:
  static QFUSE_DEVICE typename Decoder::Span begin_span(const Scales& scales, int k, float range) {
    if constexpr (Decoder::kNeedsRange) {
      return scales.begin_span(k, range);
    } else {
      return scales.begin_span(k);
    }
  }

  // Pairs of 16-bit weights are whole words, so there a lane loads only its own.
  QFUSE_DEVICE Bytes load_bytes(int row, int first_byte) const {
    constexpr int kWidth = kBits == 16 ? 1 : lesser(kBits, 4);
    const u32 start = Stage::offset(first_row(), kBits == 16 ? 4 * lane() : 0);
    Bytes bytes;
    QFUSE_UNROLL
    for (int first = 0; first < kLoadedWords; first += kWidth) {
      const auto words = *reinterpret_cast<const Words<kWidth>*>(
          stage_.bytes + Stage::moved(start, row, first_byte + first / kWidth * 16));
      QFUSE_UNROLL
      for (int i = 0; i < kWidth; ++i) bytes[first + i] = words[i];
    }
    return bytes;
  }

  // Words that hold the lane's four pairs of a run, at place_of(0) to place_of(3).
  static QFUSE_DEVICE Array<u32, 4> own_codes(const Bytes& all) {
    if constexpr (kBits == 16 || kTakesAnyByte) {
      return all;
    } else if constexpr (kBits == 8) {
      const auto pick = [&](int i) { return pick_bytes(all[i], all[i + 1], 0x10 + 0x22 * lane()); };
      return {{pick(0), pick(2), pick(4), pick(6)}};
    } else if constexpr (kBits == 4) {
      const auto pick = [&](int i) { return pick_bytes(all[i], all[i + 1], 0x40 + 0x11 * lane()); };
      return {{pick(0), pick(2)}};
    } else {
      return {{all[0] >> 4 * lane(), all[1] >> 4 * lane()}};
    }
  }

  static QFUSE_DEVICE int place_of(int pair) {
    if (kTakesAnyByte) return 4 * pair | lane();
    return kBits == 4 ? pair / 2 * 4 + pair % 2 : kBits == 2 ? 4 * pair : pair * 16 / kBits;
  }

  static QFUSE_DEVICE u32 lane() { return lane_index() & 3; }

  const Stage& stage_;
  Array<Panels<Config>, 2> panels_;  // from the thread's two first rows on
  const ForEachRow<float>& ranges_;
  ForEachRow<Scales> scales_;
  ForEachRow<typename Decoder::Span> spans_;
};

}  // namespace qfuse::device
