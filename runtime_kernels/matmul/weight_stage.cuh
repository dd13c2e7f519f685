// Packed weights and their scales on their way through shared memory.
#pragma once

#include "core/warp.cuh"
#include "matmul/mma_tile.cuh"
#include "ptx/pipeline.cuh"

namespace qfuse::device {

// The rows of a stored weight matrix that one thread block multiplies.
struct WeightRows {
  const u8* packed;
  const float* scales;
  int first;
  int count;
};

template <class Config>
struct alignas(128) WeightStage {
  static constexpr int kPieces = Config::tile().k / kPieceK;
  static constexpr int kSpans = Config::tile().k / Config::tile().scale_k;

  Words<4> pieces[Config::tile().n * kPieces];
  float scales[kSpans][Config::tile().scale_stride()];

  // The exclusive or puts the same piece of eight rows in eight different banks.
  static QFUSE_DEVICE u32 piece_slot(u32 row, u32 piece) {
    return row * kPieces + (piece ^ row % 8);
  }

  // Rows g and g + 8 are neighbours.
  static QFUSE_DEVICE u32 scale_slot(u32 row) { return row / 16 * 16 + row % 8 * 2 + row / 8 % 2; }

  // For lane 4g + t: word t of rows g and g + 8 in one piece, then the same in the next piece.
  QFUSE_DEVICE Array<u32, 4> load_words(int first_row, int first_piece) const {
    const u32 lane = lane_index();
    return load_matrices(pieces + first_row * kPieces +
                         piece_slot(lane % kMmaRows, first_piece + lane / kMmaRows));
  }

  // For lane 4g + t: the scales of rows g and g + 8.
  QFUSE_DEVICE Words<2> load_scales(int first_row, int span) const {
    return *reinterpret_cast<const Words<2>*>(&scales[span][first_row + lane_index() / 4 * 2]);
  }
};

// Streams a thread block's weights into stages. Each thread keeps to one column of pieces and one
// of scales, so its addresses differ only by constants.
template <class Config>
class WeightLoader {
 public:
  // Whether a depth exists. There is nothing to test if the stages divide K.
  static QFUSE_DEVICE bool inside(int k) {
    return Config::kK % (kStageK * Config::tile().split_k) == 0 || k < Config::kK;
  }

  QFUSE_DEVICE WeightLoader(const WeightRows& rows, int first_k)
      : rows_(rows),
        k_(first_k),
        pieces_(rows.packed + i64{rows.first + row_of<kPieces>()} * kRowBytes +
                (first_k + column_of<kPieces>() * kPieceK) / 2),
        scales_(rows.scales +
                block_of(rows.first + row_of<kSpans>(), first_k + column_of<kSpans>() * kScaleK)) {}

  // Keeps the memory busy across the gap between two kernels.
  QFUSE_DEVICE void prefetch(int most_k) const {
    const int depth = lesser(most_k, Config::kK - k_);
    if (depth <= 0) return;
    // A warp issues its lanes' prefetches one by one, so rows go round the warps first.
    QFUSE_NO_UNROLL
    for (int i = warp_index() + lane_index() * (kThreads / kWarpSize); i < rows_.count;
         i += kThreads) {
      const int row = rows_.first + i;
      prefetch_to_l2(rows_.packed + i64{row} * kRowBytes + k_ / 2, depth / 2);
      const i64 first = block_of(row, k_) & ~i64{3};
      const i64 end = block_of(row, k_ + depth) & ~i64{3};
      if (end > first) prefetch_to_l2(rows_.scales + first, static_cast<u32>(end - first) * 4);
    }
  }

  // Rows past the block's last keep stale bytes: they only reach sums that nobody stores.
  // Past the end of K, stale codes meet zero activations and zero scales.
  QFUSE_DEVICE void request_next(WeightStage<Config>& stage) {
    const bool piece_exists = inside(k_ + column_of<kPieces>() * kPieceK);
    for_each_row<kPieces>([&](int more, bool row_exists) {
      const u32 slot = Stage::piece_slot(row_of<kPieces>() + more % 8, column_of<kPieces>());
      copy_async_16_if(row_exists && piece_exists, stage.pieces + slot + more / 8 * 8 * kPieces,
                       pieces_ + i64{more} * kRowBytes);
    });
    const int k = k_ + column_of<kSpans>() * kScaleK;
    for_each_row<kSpans>([&](int more, bool row_exists) {
      float* const slot = stage.scales[column_of<kSpans>()] +
                          Stage::scale_slot(row_of<kSpans>() + more % 16) + more / 16 * 16;
      const float* const source =
          Config::kK % kBlock == 0 && kStageK % kBlock == 0
              ? scales_ + block_of(more, 0)
              : rows_.scales + block_of(rows_.first + row_of<kSpans>() + more, k);
      copy_async_4_if(row_exists && inside(k), slot, source);
      if (row_exists && !inside(k)) *slot = 0.0F;
    });
    k_ += kStageK;
    pieces_ += kStageK / 2;
    scales_ += kStageK / kBlock;
  }

 private:
  using Stage = WeightStage<Config>;
  static constexpr int kPieces = Stage::kPieces;
  static constexpr int kSpans = Stage::kSpans;
  static constexpr int kRows = Config::tile().n;
  static constexpr int kThreads = Config::tile().threads();
  static constexpr int kStageK = Config::tile().k;
  static constexpr int kScaleK = Config::tile().scale_k;
  static constexpr int kBlock = Config::Format::kBlock;
  static constexpr int kRowBytes = Config::kK / 2;
  static_assert(kThreads % kPieces == 0 && kPieces % 8 == 0);

  // Blocks run on across rows.
  static QFUSE_DEVICE i64 block_of(int row, int k) {
    if constexpr (Config::kK % kBlock == 0) {
      return i64{row} * (Config::kK / kBlock) + u32(k) / kBlock;
    } else {
      return (u64(row) * Config::kK + k) / kBlock;
    }
  }

  template <int Columns>
  static QFUSE_DEVICE int row_of() {
    return u32(thread_index()) / Columns;
  }

  template <int Columns>
  static QFUSE_DEVICE int column_of() {
    return u32(thread_index()) % Columns;
  }

  // Visits this thread's rows, as distances from its first.
  template <int Columns, class Visit>
  QFUSE_DEVICE void for_each_row(Visit visit) const {
    const int rows_left = rows_.count - row_of<Columns>();
    QFUSE_UNROLL
    for (int more = 0; more < kRows; more += kThreads / Columns) visit(more, more < rows_left);
  }

  WeightRows rows_;
  int k_;
  const u8* pieces_;
  const float* scales_;
};

}  // namespace qfuse::device
