// Packed weights, their scales and the activations, on their way through shared memory.
#pragma once

#include "matmul/mma_tile.cuh"
#include "ptx/pipeline.cuh"
#include "ptx/threads.cuh"

namespace qfuse::device {

template <class Config>
struct alignas(128) Stage {
  static constexpr int kPieces = Config::tile().k / kPieceK;
  static constexpr int kSpans = Config::tile().k / Config::tile().scale_k;
  static constexpr int kVectors = Config::tile().k / kVectorK;
  static constexpr int kTokens = Config::tile().m;

  Words<4> pieces[Config::tile().n * kPieces];
  Words<4> activations[kTokens * kVectors];
  float scales[kSpans * Config::tile().scale_stride()];

  // Each exclusive or spreads what a warp reads at once over all banks.
  // All three repeat every 16 rows.
  static QFUSE_DEVICE u32 piece_slot(u32 row, u32 piece) {
    return row * kPieces + (piece ^ row % 8);
  }

  static QFUSE_DEVICE u32 vector_slot(u32 token, u32 vector) {
    return token * kVectors + (vector ^ token % 2 * 4);
  }

  // Rows g and g + 8 are neighbours.
  static QFUSE_DEVICE u32 scale_slot(u32 row, u32 span) {
    return span * Config::tile().scale_stride() + row / 16 * 16 + row % 8 * 2 + row / 8 % 2;
  }

  // For lane 4g + t and each piece: word t of rows g and g + 8.
  template <int Pieces>
  QFUSE_DEVICE Array<u32, 2 * Pieces> load_words(int first_row, int first_piece) const {
    const u32 lane = lane_index();
    return load_matrices<2 * Pieces>(
        pieces + first_row * kPieces +
        piece_slot(lane % kMmaRows, first_piece + lane / kMmaRows % Pieces));
  }

  // A dot product ignores the order of k. Lane 4g + t holds weights 8t to 8t + 7 of a piece, so it
  // takes the same eight activations of token g.
  QFUSE_DEVICE Words<4> load_activations(int first_token, int piece) const {
    const u32 lane = lane_index();
    return activations[first_token * kVectors +
                       vector_slot(lane / 4 % kTokens, 4 * piece + lane % 4)];
  }

  // For lane 4g + t: the scales of rows g and g + 8.
  QFUSE_DEVICE Words<2> load_scales(int first_row, int span) const {
    return *reinterpret_cast<const Words<2>*>(scales + first_row +
                                              scale_slot(lane_index() / 4, span));
  }
};

// What one thread block multiplies: some rows of the stored weights, by some tokens.
struct MatmulOperands {
  const u8* packed;
  const F32* scales;
  int first_row;
  int rows;
  const Words<4>* activations;  // of the first token
  int tokens;
};

// Rows, tokens and depths that do not exist keep stale bytes. The first two only reach sums that
// nobody stores, and the last are skipped.
template <class Config>
class StageLoader {
 public:
  // There is nothing to test if the stages divide K.
  static QFUSE_DEVICE bool has_depth(int k) {
    return Config::kK % (kStageK * Config::tile().split_k) == 0 || k < Config::kK;
  }

  QFUSE_DEVICE explicit StageLoader(const MatmulOperands& operands) : from_(operands) {}

  // Keeps the memory busy across the gap between two kernels.
  QFUSE_DEVICE void prefetch(int first_k, int most_k) const {
    // All scales come in one run, because a stage takes only a few bytes from each of their rows.
    const i64 first_scale = block_of(from_.first_row, 0) & ~i64{3};
    const i64 end_scale = block_of(from_.first_row + from_.rows, 0) & ~i64{3};
    if (thread_index() == 0 && first_k == 0 && end_scale > first_scale) {
      prefetch_to_l2(from_.scales + first_scale,
                     4 * lesser<i64>(end_scale - first_scale, kMostPrefetchedScales));
    }
    // A warp issues its lanes' prefetches one by one, so rows go round the warps first.
    QFUSE_NO_UNROLL
    for (int row = warp_index() + lane_index() * (kThreads / kWarpSize); row < from_.rows;
         row += kThreads) {
      prefetch_to_l2(from_.packed + i64{from_.first_row + row} * kRowBytes + first_k / 2,
                     lesser(most_k, Config::kK - first_k) / 2);
    }
  }

  QFUSE_DEVICE void request(Stage<Config>& stage, u32 first_k) const {
    using S = Stage<Config>;
    for_each_cell<S::kTokens, S::kVectors>(
        from_.tokens, first_k, [&](Cell cell, int more, bool exists) {
          const Words<4>* const first =
              from_.activations + i64{cell.row} * kRowVectors + cell.k / kVectorK;
          copy_async_16_if(exists,
                           stage.activations + more / 2 * 2 * S::kVectors +
                               S::vector_slot(cell.row + more % 2, cell.column),
                           first + i64{more} * kRowVectors);
        });
    for_each_cell<kRows, S::kPieces>(from_.rows, first_k, [&](Cell cell, int more, bool exists) {
      const u8* const first =
          from_.packed + i64{from_.first_row + cell.row} * kRowBytes + cell.k / 2;
      copy_async_16_if(exists,
                       stage.pieces + more / 8 * 8 * S::kPieces +
                           S::piece_slot(cell.row + more % 8, cell.column),
                       first + i64{more} * kRowBytes);
    });
    for_each_cell<kRows, S::kSpans>(from_.rows, first_k, [&](Cell cell, int more, bool exists) {
      const int row = from_.first_row + cell.row;
      const F32* const source = Config::kK % kBlock == 0
                                    ? from_.scales + block_of(row, cell.k) + block_of(more, 0)
                                    : from_.scales + block_of(row + more, cell.k);
      copy_async_4_if(
          exists, stage.scales + more / 16 * 16 + S::scale_slot(cell.row + more % 16, cell.column),
          source);
    });
  }

 private:
  static constexpr int kRows = Config::tile().n;
  static constexpr int kThreads = Config::tile().threads();
  static constexpr int kStageK = Config::tile().k;
  static constexpr int kBlock = Config::Format::kBlock;
  static constexpr int kRowBytes = Config::kK / 2;
  static constexpr int kRowVectors = Config::kK / kVectorK;
  static constexpr int kMostPrefetchedScales = 16 << 10;  // more would leave L2 before their use

  // Blocks run on across rows.
  static QFUSE_DEVICE i64 block_of(int row, u32 k) {
    if constexpr (Config::kK % kBlock == 0) {
      return i64{row} * (Config::kK / kBlock) + k / kBlock;
    } else {
      return (u64(row) * Config::kK + k) / kBlock;
    }
  }

  struct Cell {
    int row;
    u32 column;
    u32 k;
  };

  // Visits a thread's first cell with the distance to each of its rows. The thread keeps to one
  // column and the distances are constants, so its addresses cost little arithmetic.
  template <int Rows, int Columns, class Visit>
  static QFUSE_DEVICE void for_each_cell(int live_rows, u32 first_k, Visit visit) {
    static_assert(kThreads % Columns == 0);
    const u32 thread = thread_index();
    const u32 column = thread % Columns;
    const Cell cell{static_cast<int>(thread / Columns), column,
                    first_k + column * (kStageK / Columns)};
    const int rows_left = has_depth(cell.k) ? live_rows - cell.row : 0;
    QFUSE_UNROLL
    for (int more = 0; more < Rows; more += kThreads / Columns) visit(cell, more, more < rows_left);
  }

  MatmulOperands from_;
};

}  // namespace qfuse::device
