// The part of a matmul that a thread block takes at one time.
#pragma once

#include "matmul/large/tile.cuh"
#include "matmul/scales.cuh"
#include "matmul/schedule.cuh"

namespace qfuse::device {

template <class Config>
struct Job {
  static constexpr int kStepK = Config::tile().step_k;
  static constexpr int kCluster = Config::tile().cluster();

  i64 first_token;
  int tokens;
  int group;
  int first_row;
  int rows;
  int steps;

  static QFUSE_DEVICE int rank() { return static_cast<int>(block_index() % kCluster); }
  static QFUSE_DEVICE u32 k_of_step(int step) { return (first_step() + step) * kStepK; }
  static QFUSE_DEVICE bool has_depth(u32 k) { return Config::kK % kStepK == 0 || k < Config::kK; }

  QFUSE_DEVICE int first_code_row() const { return group * Config::kN + first_row; }

  // Those of the scales. Swizzled ones are padded for each matrix.
  QFUSE_DEVICE StoredRows stored_rows() const {
    return {group * round_up(Config::kN, Config::kSwizzled ? kAtomRows : 1) + first_row, rows};
  }

  // Blocks stay for further patches, unless they split K: then the sums overwrite the stages.
  // They take whole patches while there is one for each, and share the rest by slices.
  template <bool FirstOnly = false, class Schedule, class Visit>
  static QFUSE_DEVICE void for_each(const Schedule& schedule, Visit visit) {
    const u32 cluster = block_index() / kCluster;
    if constexpr (kSplitK > 1) {
      if (cluster < schedule.count()) visit(of(schedule[cluster], 0, kSlices));
      return;
    }
    const u32 clusters = block_count() / kCluster;
    const u32 count = schedule.count();
    const u32 whole = count / clusters * clusters;
    const u32 share = ceil_div((count - whole) * kSlices, clusters);
    const u32 end = lesser((cluster + 1) * share, (count - whole) * kSlices);
    QFUSE_NO_UNROLL
    for (u32 patch = cluster, slice = cluster * share; patch < whole || slice < end;) {
      const bool is_whole = patch < whole;
      const u32 first = is_whole ? 0 : slice % kSlices;
      const u32 slices = is_whole ? kSlices : lesser(kSlices - first, end - slice);
      visit(of(schedule[is_whole ? patch : whole + slice / kSlices], first, slices));
      if (FirstOnly) return;
      patch += is_whole ? clusters : 0;
      slice += is_whole ? 0 : slices;
    }
  }

 private:
  static constexpr int kRows = Config::tile().n;
  static constexpr int kSplitK = Config::tile().split_k;
  static constexpr int kMulticast = Config::tile().multicast;
  static constexpr int kSteps = Config::tile().steps(Config::kK);
  static constexpr u32 kSlices = Config::tile().slices();
  static constexpr int kSliceRows = Config::tile().slice_rows();

  static QFUSE_DEVICE int first_step() { return kSplitK > 1 ? rank() * kSteps : 0; }

  static QFUSE_DEVICE Job of(Patch patch, int first_slice, int slices) {
    const int first_row =
        (patch.row_block * kMulticast + rank() % kMulticast) * kRows + first_slice * kSliceRows;
    const int rows = lesser(Config::kN - first_row, slices * kSliceRows);
    const int steps = lesser(ceil_div(Config::kK, kStepK) - first_step(), kSteps);
    // A block without rows still helps its cluster to load x.
    const bool has_work = patch.group < Config::kGroups && (kMulticast > 1 || rows > 0);
    return {patch.first_token, patch.tokens, patch.group, first_row, rows, has_work ? steps : 0};
  }
};

}  // namespace qfuse::device
