// The sizes that the tiles of all tensor-core kernels are built from.
#pragma once

#include "decode/table_size.cuh"

namespace qfuse::device {

inline constexpr int kMmaRows = 16;   // weight rows in one instruction
inline constexpr int kMmaTokens = 8;  // tokens in one instruction
inline constexpr int kLeastSpanK = 32;
inline constexpr int kLineK = kLineBytes / 2;  // activations in a line
inline constexpr int kPanelWindow = 8;  // bytes; unaligned rows of scales are copied in such pieces

// The depth that a warp reads at once, for weights of this depth.
QFUSE_CONSTEXPR int run_depth(int depth) { return depth % kLineK == 0 ? kLineK : kLeastSpanK; }

// What a tile's sizes need to know of the weights.
struct MmaWeights {
  int count;  // matrices that multiply the same x
  int bits;
  int table_bytes;
  int scale_bytes;       // 0 without scales
  int zero_point_bytes;  // 0 without zero points
  int column_k;          // depth that shares one scale in shared memory
};

// A stage needs only a few bytes of each row's scales, so a panel holds those of several stages.
struct PanelShape {
  int rows;     // of each matrix
  int k;        // its depth
  int share_k;  // where the second part of a split K begins; 0 without one
  int first_thread;
  int threads;  // that fill it
  MmaWeights weights;

  QFUSE_CONSTEXPR int columns() const { return ceil_div(k, weights.column_k); }

  // Padded to spread a warp's accesses over the banks.
  QFUSE_CONSTEXPR int pitch(int element_bytes) const {
    return element_bytes == 0 ? 0 : round_up(columns() * element_bytes + kPanelWindow - 1, 16) | 16;
  }
  QFUSE_CONSTEXPR int bytes() const {
    return weights.count * rows * (pitch(weights.scale_bytes) + pitch(weights.zero_point_bytes));
  }
};

}  // namespace qfuse::device
