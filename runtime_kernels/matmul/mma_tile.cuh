// The sizes that follow from a tile of the kernel for few tokens. The planner and the kernel share
// them.
#pragma once

#include "matmul/sizes.cuh"

namespace qfuse::device {

struct MmaTile {
  int m;              // tokens per thread block
  int n;              // the most weight rows per thread block, of each matrix
  int k;              // depth of one pipeline stage
  int warps_n;        // warps that split the rows
  int warps_k;        // warps that split a stage's depth
  int stages;         // stages in shared memory
  int split_k;        // thread blocks, in one cluster, that split K
  int blocks_n;       // thread blocks that share the N rows evenly
  int scale_k;        // depth that is summed before a scale is applied
  int panel_steps;    // stages whose scales are loaded together
  int prefetch_k;     // depth requested into L2 while earlier kernels still run
  int blocks_per_sm;  // thread blocks that an SM holds, of this kernel or the next
  int tma;            // 1 if the copy engine fills the stages, 0 if cp.async does
  MmaWeights weights;

  QFUSE_CONSTEXPR int multiplying_threads() const { return warps_n * warps_k * kWarpSize; }
  QFUSE_CONSTEXPR int filling_threads() const { return (tma != 0 ? 1 : 4) * kWarpSize; }
  QFUSE_CONSTEXPR int threads() const { return multiplying_threads() + filling_threads(); }
  QFUSE_CONSTEXPR int cluster() const { return split_k; }

  QFUSE_CONSTEXPR int rows() const { return n * weights.count; }
  QFUSE_CONSTEXPR int row_tiles() const { return ceil_div(rows() / kMmaRows, warps_n); }
  QFUSE_CONSTEXPR int token_tiles() const { return ceil_div(m, kMmaTokens); }
  QFUSE_CONSTEXPR int warp_k() const { return k / warps_k; }
  QFUSE_CONSTEXPR int steps(int depth) const { return ceil_div(ceil_div(depth, k), split_k); }

  QFUSE_CONSTEXPR int weight_lines() const { return k * weights.bits / 8 / kLineBytes; }
  QFUSE_CONSTEXPR int activation_lines() const { return k / kLineK; }
  QFUSE_CONSTEXPR int stage_weight_bytes() const { return rows() * weight_lines() * kLineBytes; }
  QFUSE_CONSTEXPR int stage_bytes() const {
    return stage_weight_bytes() + m * activation_lines() * kLineBytes;
  }

  QFUSE_CONSTEXPR PanelShape panel(int depth) const {
    const int share_k = split_k > 1 ? steps(depth) * k : 0;
    return {n, panel_steps * k, share_k, 0, multiplying_threads(), weights};
  }
  QFUSE_CONSTEXPR int panels(int depth) const { return steps(depth) > panel_steps ? 2 : 1; }
  QFUSE_CONSTEXPR int sum_pitch() const { return rows() + 4; }

  // Shared memory holds the table, the stages and the panels; then the sums, in their place.
  QFUSE_CONSTEXPR int panel_offset() const { return weights.table_bytes + stages * stage_bytes(); }
  QFUSE_CONSTEXPR int inbox_offset() const { return warps_k * m * sum_pitch() * 4; }
  QFUSE_CONSTEXPR int barrier_offset(int depth) const {
    return greater(panel_offset() + panels(depth) * panel(depth).bytes(),
                   inbox_offset() + (split_k > 1 ? m * rows() * 4 : 0));
  }
  QFUSE_CONSTEXPR int shared_bytes(int depth) const {
    return barrier_offset(depth) + (2 * stages + 1) * 8;
  }
};

}  // namespace qfuse::device
