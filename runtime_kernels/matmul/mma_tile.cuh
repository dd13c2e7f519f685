// The sizes that follow from a tile of the mma.sync kernel. The planner and the kernel share them.
#pragma once

#include "core/base.cuh"

namespace qfuse::device {

inline constexpr int kMmaRows = 16;   // weight rows in one instruction
inline constexpr int kMmaTokens = 8;  // tokens in one instruction
inline constexpr int kPieceK = 32;    // weights in the 16 bytes that move together
inline constexpr int kVectorK = 8;    // activations in 16 bytes
inline constexpr int kPairTableBytes = 256 * kWarpSize * 4;

struct MmaTile {
  int m;           // tokens per thread block
  int n;           // the most weight rows per thread block
  int k;           // depth of one pipeline stage
  int warps_n;     // warps that split the rows
  int warps_k;     // warps that split a stage's depth
  int stages;      // stages in shared memory
  int split_k;     // thread blocks, in one cluster, that split K
  int blocks_n;    // thread blocks that share the N rows evenly
  int scale_k;     // depth that is summed before a scale is applied: 32 or 64
  int prefetch_k;  // depth requested into L2 while earlier kernels still run
  int lead_steps;  // how long before its last stage a block lets the next kernel start

  QFUSE_CONSTEXPR int threads() const { return warps_n * warps_k * kWarpSize; }
  QFUSE_CONSTEXPR int row_tiles() const { return n / warps_n / kMmaRows; }
  QFUSE_CONSTEXPR int token_tiles() const { return ceil_div(m, kMmaTokens); }
  QFUSE_CONSTEXPR int warp_k() const { return k / warps_k; }
  QFUSE_CONSTEXPR int steps(int depth) const { return ceil_div(ceil_div(depth, k), split_k); }

  // Both strides are padded to spread a warp's accesses over the banks.
  QFUSE_CONSTEXPR int scale_stride() const { return n + 8; }
  QFUSE_CONSTEXPR int sum_stride() const { return n + 4; }

  QFUSE_CONSTEXPR int stage_bytes() const {
    return round_up(n * k / 2 + m * k * 2 + k / scale_k * scale_stride() * 4, 128);
  }

  // The warps' sums reuse the stages, and the cluster's sums the pair table.
  QFUSE_CONSTEXPR int warp_sum_bytes() const { return warps_k * m * sum_stride() * 4; }
  QFUSE_CONSTEXPR int cluster_sum_bytes() const { return m * n * 4; }
  QFUSE_CONSTEXPR int shared_bytes() const {
    return kPairTableBytes + greater(stages * stage_bytes(), warp_sum_bytes());
  }
};

}  // namespace qfuse::device
