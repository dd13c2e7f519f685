// Packed weights and activations, on their way through shared memory.
//
// Rows, tokens and depths that do not exist may keep stale bytes. The first two only reach sums
// that nobody stores, and the last are skipped.
#pragma once

#include "matmul/lined.cuh"
#include "matmul/mma_tile.cuh"
#include "ptx/fragments.cuh"
#include "ptx/threads.cuh"

namespace qfuse::device {

// Which token of eight is column `column` of an mma. In this order, the lanes that read together
// find their activations in different banks, whatever the width of the load.
QFUSE_DEVICE u32 token_of_column(u32 column) {
  return (column & 1) * 5 ^ (column & 2) ^ column >> 2;
}

// A run is the depth that a warp reads at once. A dot product ignores the order of k, so a lane
// takes the weights that are cheap to load, and the activations that match them.
template <class Config>
struct Stage {
  static constexpr int kBits = Config::tile().weights.bits;
  static constexpr int kTokens = Config::tile().m;
  static constexpr int kScaleK = Config::tile().scale_k;
  static constexpr int kRunK = run_depth(Config::kK);
  // Consecutive weights in a lane's word. Those of one instruction must have the same scale.
  static constexpr int kWordK = lesser(32 / kBits, kScaleK / 4);
  static constexpr int kRunWords = kRunK / 4 / kWordK;
  static constexpr int kTogether = lesser(kRunWords, 2);
  static constexpr bool kWholeWords = kWordK * kBits == 32;

  using Weights = Lined<Config::tile().rows(), Config::tile().weight_lines()>;
  using Activations = Lined<kTokens, Config::tile().activation_lines()>;

  Weights weights;
  Activations activations;

  // Where a lane begins to read, if its warp begins at this row and depth.
  struct Cursor {
    u32 codes;
    u32 activations;
  };

  static QFUSE_DEVICE Cursor cursor_at(u32 row, u32 k) {
    const u32 lane = lane_index();
    const u32 lane_k = k + lane % 4 * kWordK;
    const u32 piece = lane / kMmaRows % kTogether;
    const u32 token = token_of_column(lane / 4 & (kTokens < kMmaTokens ? 6 : 7));
    return {kWholeWords ? Weights::offset(row + lane % kMmaRows, k * kBits / 8 + 16 * piece)
                        : Weights::offset(row + lane / 4, lane_k * kBits / 8),
            Activations::offset(token, 2 * lane_k)};
  }

  static QFUSE_DEVICE Cursor advanced(Cursor cursor, u32 k) {
    return {Weights::moved(cursor.codes, 0, k * kBits / 8),
            Activations::moved(cursor.activations, 0, 2 * k)};
  }

  // For lane 4g + t: the words of rows g and g + 8. `row` and `k` count from the cursor.
  QFUSE_DEVICE Array<Array<u32, kRunWords>, 2> load_codes(Cursor cursor, int row, int k) const {
    const auto place = [&](int word, int half) {
      return weights.bytes +
             Weights::moved(cursor.codes, row + 8 * half, (k + 4 * word * kWordK) * kBits / 8);
    };
    Array<Array<u32, kRunWords>, 2> codes;
    QFUSE_UNROLL
    for (int word = 0; word < kRunWords; word += kTogether) {
      Array<u32, 2 * kTogether> loaded;
      if constexpr (kWholeWords) loaded = load_matrices<2 * kTogether>(place(word, 0));
      QFUSE_UNROLL
      for (int i = 0; i < 2 * kTogether; ++i) {
        codes[i % 2][word + i / 2] =
            kWholeWords ? loaded[i] : *reinterpret_cast<const u16*>(place(word + i / 2, i % 2));
      }
    }
    return codes;
  }

  // For lane 4g + t: the pairs of column g that meet its weights.
  QFUSE_DEVICE Array<u32, kRunK / 8> load_activations(Cursor cursor, int token, int k) const {
    constexpr int kPairs = lesser(kWordK / 2, 4);
    Array<u32, kRunK / 8> pairs;
    QFUSE_UNROLL
    for (int first = 0; first < kRunK / 8; first += kPairs) {
      const int depth = k + 2 * first / kWordK * 4 * kWordK + 2 * first % kWordK;
      const auto loaded = *reinterpret_cast<const Words<kPairs>*>(
          activations.bytes + Activations::moved(cursor.activations, token, 2 * depth));
      QFUSE_UNROLL
      for (int i = 0; i < kPairs; ++i) pairs[first + i] = loaded[i];
    }
    return pairs;
  }
};

}  // namespace qfuse::device
