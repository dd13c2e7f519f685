// The sizes that follow from a tile of the kernel for many tokens. The planner and the kernel share
// them.
#pragma once

#include "matmul/sizes.cuh"

namespace qfuse::device {

inline constexpr int kWarpgroupSize = 4 * kWarpSize;
inline constexpr int kWarpgroupRows = 4 * kMmaRows;  // weight rows in one wgmma
inline constexpr int kPanelStages = 2;
inline constexpr int kPanelThreads = 2 * kWarpSize;

struct LargeTile {
  int m;              // tokens of a patch
  int n;              // weight rows of a patch, of each matrix
  int k;              // depth of one stage of x
  int step_k;         // depth of one stage of weights
  int warpgroups;     // that multiply; they split the rows
  int stages;         // of x
  int weight_stages;  // of weights
  int panel_steps;    // steps whose scales are loaded together
  int split_k;        // thread blocks, in one cluster, that split K
  int multicast;      // thread blocks, in one cluster, that share each load of x
  int prefetch_k;     // depth requested into L2 while earlier kernels still run
  int blocks_per_sm;  // thread blocks that an SM holds
  int tma;            // 1 if the copy engine fills the stages, 0 if cp.async does
  int wgmma;          // 1 if wgmma multiplies, 0 if mma.sync does
  MmaWeights weights;

  QFUSE_CONSTEXPR int multiplying_threads() const { return warpgroups * kWarpgroupSize; }
  QFUSE_CONSTEXPR int threads() const { return multiplying_threads() + kWarpgroupSize; }
  QFUSE_CONSTEXPR int cluster() const { return split_k * multicast; }

  QFUSE_CONSTEXPR int rows() const { return n * weights.count; }
  QFUSE_CONSTEXPR int row_blocks(int all_rows) const { return ceil_div(all_rows, n * multicast); }
  QFUSE_CONSTEXPR int tile_rows() const { return warpgroups * kWarpgroupRows / weights.count; }
  QFUSE_CONSTEXPR int row_tiles() const { return n / tile_rows(); }
  // A job may take only some slices of a patch, and leave the other warpgroups idle.
  QFUSE_CONSTEXPR int slices() const { return row_tiles() == 1 && split_k == 1 ? warpgroups : 1; }
  QFUSE_CONSTEXPR int slice_rows() const { return n / slices(); }
  QFUSE_CONSTEXPR int token_tiles() const { return m / kMmaTokens; }
  QFUSE_CONSTEXPR int own_token_tiles() const { return ceil_div(token_tiles(), split_k); }

  QFUSE_CONSTEXPR int steps(int depth) const { return ceil_div(ceil_div(depth, step_k), split_k); }
  QFUSE_CONSTEXPR int weight_lines() const { return step_k * weights.bits / 8 / kLineBytes; }
  QFUSE_CONSTEXPR int activation_lines() const { return k / kLineK; }
  QFUSE_CONSTEXPR int stage_bytes() const { return m * activation_lines() * kLineBytes; }
  QFUSE_CONSTEXPR int weight_stage_bytes() const { return rows() * weight_lines() * kLineBytes; }

  QFUSE_CONSTEXPR PanelShape panel(int depth) const {
    const int share_k = split_k > 1 ? steps(depth) * step_k : 0;
    return {n, panel_steps * step_k, share_k, multiplying_threads(), kPanelThreads, weights};
  }

  QFUSE_CONSTEXPR int least_registers() const { return row_tiles() * (m / 2 + 16) + 48; }

  // For each thread. Under wgmma, the warpgroup that fills the stages gives up most of its own if
  // the others are short.
  QFUSE_CONSTEXPR int even_registers() const {
    return lesser(65536 / (blocks_per_sm * threads()), 255) / 8 * 8;
  }
  QFUSE_CONSTEXPR int filling_registers() const { return even_registers() > 128 ? 40 : 32; }
  QFUSE_CONSTEXPR int registers() const {
    if (wgmma == 0 || least_registers() + 48 <= even_registers()) return even_registers();
    const int pool = even_registers() * (warpgroups + 1) - filling_registers();
    return lesser(pool / warpgroups, 255) / 8 * 8;
  }

  // Shared memory holds the table, x, the weights and the panels; then the sums, in their place.
  QFUSE_CONSTEXPR int weight_offset() const { return weights.table_bytes + stages * stage_bytes(); }
  QFUSE_CONSTEXPR int panel_offset() const {
    return weight_offset() + weight_stages * weight_stage_bytes();
  }
  QFUSE_CONSTEXPR int inbox_bytes() const {
    return split_k > 1 ? split_k * own_token_tiles() * kMmaTokens * rows() * 4 : 0;
  }
  QFUSE_CONSTEXPR int barrier_offset(int depth) const {
    return greater(panel_offset() + kPanelStages * panel(depth).bytes(), inbox_bytes());
  }
  QFUSE_CONSTEXPR int shared_bytes(int depth) const {
    return barrier_offset(depth) + (2 * (stages + weight_stages + kPanelStages) + 1) * 8;
  }
};

}  // namespace qfuse::device
